"""Random numbers on the device.

As on a GPU, a generator's whole state is a seed and an offset, which libraries read to feed their
own Philox kernels. The numbers come from the CPU's generator, seeded from that pair for each call.
"""

import functools
import hashlib
import secrets
import struct
from typing import Any

import torch

from passblame_runner.standin import precision, tensors
from passblame_runner.standin.memory import is_host, tensors_in
from passblame_runner.standin.mode import (
    CPU,
    CUDA,
    RULES,
    UNSURE,
    Args,
    Function,
    Kwargs,
    Rule,
    call,
    is_cuda,
    name_of,
    place,
)

_HostGenerator = torch.Generator
_STATE = struct.Struct("<QQ")
_STEP = 4  # CUDA's offsets are multiples of this

_ALLOCATING = "rand randn randint rand_like randn_like randint_like"
_OTHERS = """
    randperm normal normal_ uniform_ random_ bernoulli bernoulli_ binomial poisson multinomial
    cauchy_ exponential_ geometric_ log_normal_ _standard_gamma _sample_dirichlet kaiming_uniform_
    dropout dropout_ dropout1d dropout2d dropout3d native_dropout feature_dropout alpha_dropout
    feature_alpha_dropout gumbel_softmax rrelu rrelu_ fractional_max_pool2d fractional_max_pool3d
    lstm gru rnn_tanh rnn_relu
"""
_ATTENTION = "scaled_dot_product_attention multi_head_attention_forward"


class _AnyGenerator(type(_HostGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, _HostGenerator)


class Generator(_HostGenerator, metaclass=_AnyGenerator):  # type: ignore[misc,valid-type]
    """Takes the place of `torch.Generator`. Its instances are the device's generators."""

    device = CUDA
    _seed = 67_280_421_310_721  # torch's default
    _offset = 0

    def __new__(cls, device: Any = "cpu") -> Any:
        return super().__new__(cls) if is_cuda(device) else _HostGenerator(device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, ("cuda",), self.get_state()

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)

    def manual_seed(self, seed: int) -> "Generator":
        self._seed, self._offset = int(seed) % (1 << 64), 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53)).initial_seed()

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> "Generator":
        if offset % _STEP:
            raise RuntimeError("offset must be a multiple of 4")
        self._offset = offset
        return self

    def get_state(self) -> Any:
        state = _STATE.pack(self._seed, self._offset)
        with torch._C._DisableTorchDispatch():  # it is real also while a compiler traces
            return torch.tensor(list(state), dtype=torch.uint8, device="cpu")

    def set_state(self, state: Any) -> "Generator":
        if state.numel() * state.element_size() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        with torch._C._DisableTorchDispatch():
            self._seed, self._offset = _STATE.unpack(bytes(state.view(torch.uint8).tolist()))
        return self

    def clone_state(self) -> "Generator":
        clone: Generator = Generator("cuda")
        return clone.graphsafe_set_state(self)

    def graphsafe_get_state(self) -> "Generator":
        return self

    def graphsafe_set_state(self, other: "Generator") -> "Generator":
        return self.set_state(other.get_state())

    def advance(self) -> None:
        self._offset += _STEP

    def peek(self) -> int:
        """A seed for the CPU's generator that stands for the present state."""
        digest = hashlib.blake2b(_STATE.pack(self._seed, self._offset), digest_size=4).digest()
        return int.from_bytes(digest, "little")


default = Generator("cuda")


def _is_on_host(args: Args, kwargs: Kwargs) -> bool:
    """The default device has its say either before this rule, which gives `CPU`, or after it."""
    if kwargs.get("device") is CPU:
        return False
    device = kwargs.get("device") or torch.utils._device.CURRENT_DEVICE
    tensors = tensors_in([*args, *kwargs.values()])
    return device is not UNSURE and not is_cuda(device) and all(map(is_host, tensors))


def _drawing(inner: Rule, func: Function, args: Args, kwargs: Kwargs) -> Any:
    given = kwargs.get("generator")
    if place(name_of(func), args, kwargs, {})[0] is None:
        if type(given) is Generator and _is_on_host(args, kwargs):
            raise RuntimeError("Expected a 'cpu' device type for generator but found 'cuda'")
        return inner(func, args, kwargs)
    if given is not None and type(given) is not Generator:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    generator = default if given is None else given
    source = torch.default_generator if given is None else given
    saved = _HostGenerator.get_state(source)
    seeded = _HostGenerator.get_state(_HostGenerator.manual_seed(source, generator.peek()))
    try:
        return inner(func, args, kwargs)
    finally:
        # Dropout draws nothing in evaluation, nor attention without dropout.
        with torch._C.DisableTorchFunction():
            if not torch.equal(seeded, _HostGenerator.get_state(source)):
                generator.advance()
        _HostGenerator.set_state(source, saved)


def _set_rng_state(new_state: Any, device: Any = None) -> None:
    default.set_state(new_state)


def _manual_seed(seed: int) -> None:
    default.manual_seed(seed)


def _seed() -> None:
    default.seed()


def install() -> None:
    rules = {_ALLOCATING: tensors.allocate, _OTHERS: call, _ATTENTION: precision.attend}
    for names, inner in rules.items():
        RULES.update(dict.fromkeys(names.split(), functools.partial(_drawing, inner)))
    torch.Generator = Generator
    torch.cuda.default_generators = (default,)
    torch._C._accelerator_getDefaultGenerator = lambda index: default
    functions = {
        "manual_seed": _manual_seed,
        "manual_seed_all": _manual_seed,
        "seed": _seed,
        "seed_all": _seed,
        "initial_seed": default.initial_seed,
        "get_rng_state": lambda device=None: default.get_state(),
        "get_rng_state_all": lambda: [default.get_state()],
        "set_rng_state": _set_rng_state,
        "set_rng_state_all": lambda new_states: _set_rng_state(*new_states),
    }
    for module in (torch.cuda, torch.cuda.random):
        vars(module).update(functions)
