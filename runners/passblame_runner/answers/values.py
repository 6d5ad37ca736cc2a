"""Writes results for the judge to compare: a line of JSON for each value, and then its bytes."""

import hashlib
import io
import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
import torch

from passblame_runner.answers.order import Mark

PIECE = 1 << 22  # elements that leave the device at a time
_OF_NUMPY = (np.ndarray, np.generic)


def write(stream: IO[bytes], name: str, result: Any) -> None:
    for path, value in _leaves(name, result):
        counts = not isinstance(value, int)  # a test may return no more than shapes
        if isinstance(value, (bool, int, float, complex, *_OF_NUMPY)):
            value = torch.tensor(np.asarray(value))
        if not isinstance(value, torch.Tensor):
            _line(stream, name=path, other=type(value).__name__)
            continue
        value = value.detach() if value.layout is torch.strided else value.detach().to_dense()
        if value.is_complex():
            value = torch.view_as_real(value.resolve_conj())
        narrow = value.is_floating_point() and value.element_size() < 4
        stored = str(torch.float32 if narrow else value.dtype).removeprefix("torch.")
        dtype = str(value.dtype).removeprefix("torch.")
        _line(stream, name=path, dtype=dtype, stored=stored, shape=list(value.shape), counts=counts)
        for piece in value.reshape(-1).split(PIECE):
            own = piece.to(getattr(torch, stored)).resolve_neg().cpu().contiguous()
            stream.write(own.numpy().data)


def digests(name: str, result: Any) -> Iterator[tuple[str, bytes]]:
    for path, value in _leaves(name, result):
        write(written := io.BytesIO(), path, value)
        yield path, hashlib.sha256(written.getbuffer()).digest()


def end(stream: IO[bytes], mark: Mark, **told: Any) -> None:
    _line(stream, end=mark, **told)
    stream.flush()


def _line(stream: IO[bytes], **fields: Any) -> None:
    stream.write(json.dumps(fields).encode() + b"\n")


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key in value:
            yield from _leaves(f"{path}[{key!r}]", value[key])
    elif isinstance(value, (list, tuple)):
        for at, item in enumerate(value):
            yield from _leaves(f"{path}[{at}]", item)
    else:
        yield path, value
