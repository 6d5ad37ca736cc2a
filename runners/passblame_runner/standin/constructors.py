"""The ways to make a tensor that pass no function mode: legacy types, storages, files, DLPack."""

import functools
from typing import Any

import torch

from passblame_runner.standin import memory, refusals
from passblame_runner.standin.memory import is_device, mark, mark_host
from passblame_runner.standin.mode import CUDA, UNSURE, is_cuda

Tensor = torch.Tensor

_LEGACY_TYPES = "Bool Byte Char Short Int Long Half BFloat16 Float Double"


class _LegacyType(type):
    """`torch.cuda.FloatTensor` and its kin."""

    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if args and isinstance(args[0], Tensor):
            return args[0].to(CUDA, cls.dtype)
        if args and not isinstance(args[0], (int, torch.Size)):
            return torch.tensor(args[0], dtype=cls.dtype, device=CUDA)
        return torch.empty(*(args or (0,)), dtype=cls.dtype, device=CUDA)

    def __instancecheck__(cls, value: Any) -> bool:
        return is_device(value) and value.dtype == cls.dtype


class _LegacyHostType(type):
    """`torch.FloatTensor` and its kin, each around torch's own."""

    original: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _placed(cls.original(*args, **kwargs), args)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.original) and not is_device(value)


def _placed(tensor: Any, args: tuple[Any, ...]) -> Any:
    """Given a tensor or a storage, the legacy constructors make an alias of it."""
    is_alias = args and (isinstance(args[0], Tensor) or torch.is_storage(args[0]))
    return tensor if is_alias else mark_host(tensor)


def _patch_host_constructors() -> None:
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if type(self) is Tensor and torch.utils._device.CURRENT_DEVICE is None:
            _placed(self, args)

    Tensor.__init__ = init
    from_numpy = torch.from_numpy
    torch.from_numpy = functools.wraps(from_numpy)(lambda array: mark_host(from_numpy(array)))


def _tag(storage: Any) -> str | None:
    return "cuda:0" if getattr(storage, "_standin_allocation", None) else None


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda"):
        storage._standin_host = True
        return None
    if storage.data_ptr() % 16:  # mapped from a file
        storage = storage.clone()
    memory.mark_holder(storage)
    return storage


def _set(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    """A tensor cannot change its device this way, so its new storage must be on it."""
    on_device = is_device(tensor)
    if args and refusals.apart(tensor, args[0]):
        raise RuntimeError(
            f'Attempted to set the storage of a tensor on device "{refusals.where(tensor)}" to a '
            f'storage on different device "{refusals.where(args[0])}".  This is no longer allowed; '
            "the devices must match."
        )
    result = torch._C.TensorBase.set_(tensor, *args, **kwargs)
    return mark(result) if on_device else result


def _patch_storages() -> None:
    new = torch.UntypedStorage.__new__

    def make(cls: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_cuda(kwargs.get("device")):
            return new(cls, *args, **kwargs)
        storage = new(cls, *args, **{**kwargs, "device": "cpu"})
        memory.mark_holder(storage)
        return storage

    def device(storage: Any) -> Any:
        """Torch's own code needs to hear `cpu`. What a suite makes there must not be refused."""
        real = torch._C.StorageBase.device.__get__(storage)
        return UNSURE if storage._standin_allocation and real == UNSURE else real

    torch.UntypedStorage.__new__ = staticmethod(make)
    torch.UntypedStorage.device = property(device)
    Tensor.set_ = _set


def _patch_dlpack() -> None:
    dlpack = torch.utils.dlpack
    export, adopt = dlpack.to_dlpack, dlpack.from_dlpack

    def to_dlpack(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        memory.expose(tensor)
        with torch._C.DisableTorchFunction():
            return export(tensor, *args, **kwargs)

    @functools.wraps(adopt)
    def from_dlpack(source: Any, *args: Any, **kwargs: Any) -> Any:
        if is_device(source):
            return source.detach()
        tensor = adopt(source, *args, **kwargs)
        return mark(tensor) if memory.find_storage(tensor.data_ptr()) else tensor

    for module in (torch, dlpack):
        module.to_dlpack, module.from_dlpack = to_dlpack, from_dlpack


def _set_default_tensor_type(kind: Any) -> None:
    name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    torch.set_default_dtype(getattr(torch, name.rpartition(".")[2]).dtype)
    torch.set_default_device(CUDA if ".cuda." in name else None)


def install() -> None:
    _patch_storages()
    _patch_dlpack()
    _patch_host_constructors()
    torch.set_default_tensor_type = _set_default_tensor_type
    for name in (f"{kind}Tensor" for kind in _LEGACY_TYPES.split()):
        fields = {"dtype": getattr(torch, name).dtype, "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, name, _LegacyType(name, (), fields))
        fields = {"original": getattr(torch, name), "__module__": "torch"}
        setattr(torch, name, _LegacyHostType(name, (), fields))
    torch.serialization.register_package(1, _tag, _restore)  # ahead of torch's own
