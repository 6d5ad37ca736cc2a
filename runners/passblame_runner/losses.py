"""Which changes of a binary's resources matter. `docs/internals/costs.md` lists these rules.

The bot's comparison and the pairing step both go by them. The thresholds are arbitrary, but lie
well above what moves between Triton releases for kernels that keep their speed.
"""

from collections.abc import Callable
from dataclasses import dataclass

from passblame_runner.records import Resources

TENSOR_CORE_KINDS = ("", "mma", "wgmma", "tcgen05")  # oldest first

Test = Callable[[Resources, Resources], bool]


@dataclass(frozen=True)
class Rule:
    field: str  # of `Resources`
    lost: Test
    # Whether it is worth telling someone who changed the kernel or its config on purpose.
    grave: Test = lambda base, head: False
    # Register allocation jumps at the slightest change, so it makes a poor guide for a search.
    steady: bool = True

    def value(self, resources: Resources) -> float:
        value: int | str = getattr(resources, self.field)
        return _kind(resources) if isinstance(value, str) else value


def losses(base: Resources, head: Resources) -> tuple[Rule, ...]:
    """The gravest first."""
    if base.binary == head.binary or not base.blocks:
        return ()
    return tuple(rule for rule in RULES if rule.lost(base, head))


def grave_losses(base: Resources, head: Resources) -> tuple[Rule, ...]:
    return tuple(rule for rule in losses(base, head) if rule.grave(base, head))


def guide(base: Resources, head: Resources) -> Rule | None:
    """The loss to follow through the passes."""
    return min(losses(base, head), key=lambda rule: not rule.steady, default=None)


def same_kernel(base: Resources, head: Resources) -> bool:
    """Whether both compilers were given the same source, types, constants and options."""
    return bool(base.code) and (base.code, base.settings) == (head.code, head.settings)


def _kind(resources: Resources) -> int:
    kind = resources.tensor_core_kind
    return TENSOR_CORE_KINDS.index(kind) if kind in TENSOR_CORE_KINDS else len(TENSOR_CORE_KINDS)


def _grew(before: float, after: float, factor: float, by: float) -> bool:
    return after >= factor * before and after - before >= by


def _bought_speed(base: Resources, head: Resources) -> bool:
    """Pipelining and newer tensor cores cost memory and barriers, and are meant to."""
    return _kind(head) > _kind(base) or (head.async_copies > 0 and not base.async_copies)


def _unrolled(base: Resources, head: Resources) -> float:
    """How many times over head may hold a loop's body where base holds it once."""
    if base.loops == head.loops:
        return 1
    return max(1, head.instructions / max(base.instructions, 1))


def _count(field: str, factor: float, by: int) -> Rule:
    def lost(base: Resources, head: Resources) -> bool:
        after = getattr(head, field) / _unrolled(base, head)
        return _grew(getattr(base, field), after, factor, by) and not _bought_speed(base, head)

    return Rule(field, lost)


def _over_the_limit(base: Resources, head: Resources) -> bool:
    return not head.blocks and head.shared > base.shared


def _pipelining_lost(base: Resources, head: Resources) -> bool:
    if not base.async_copies or not head.async_copies:
        return head.async_copies < base.async_copies
    fewer = 3 * head.async_copies <= 2 * base.async_copies
    # Wider copies are fewer too. These went to plain loads, or lost their buffers.
    return fewer and (head.loads > base.loads or 3 * head.shared <= 2 * base.shared)


def _narrower(bits: str, accesses: Callable[[Resources], int]) -> Rule:
    def by(factor: int) -> Test:
        return lambda base, head: (
            0 < factor * getattr(head, bits) <= getattr(base, bits)
            and _grew(accesses(base), accesses(head), 1.25, 2)
        )

    return Rule(bits, by(2), grave=by(4))


def _occupancy_lost(base: Resources, head: Resources) -> bool:
    before, after = base.blocks * base.warps, head.blocks * head.warps
    # With half of the warps or more, there are still enough to hide latency.
    much = 2 * after <= before or (3 * after <= 2 * before and head.occupancy < 50)
    return much and after > 0 and not _bought_speed(base, head)


def _more_shared(base: Resources, head: Resources) -> bool:
    grew = _grew(base.shared, head.shared, 1.5, 8192) and not _bought_speed(base, head)
    return grew and not _over_the_limit(base, head)


def _more_registers(base: Resources, head: Resources) -> bool:
    grew = _grew(base.registers, head.registers, 1.3, 24) and not _bought_speed(base, head)
    return grew and 0 < head.blocks < base.blocks


def _more_shuffles(base: Resources, head: Resources) -> bool:
    """A shuffle that replaces a trip through shared memory is no loss."""
    saved = base.shared_accesses + base.barriers - head.shared_accesses - head.barriers
    by = 8 + max(0, saved)
    return _count("shuffles", 2, by).lost(base, head)


RULES = (
    Rule("shared", _over_the_limit),  # the launch fails, and that is its finding
    Rule(
        "spilled",
        lambda base, head: _grew(base.spilled, head.spilled, 1.5, 16),
        grave=lambda base, head: _grew(base.spilled, head.spilled, 2, 64),
        steady=False,
    ),
    Rule(
        "tensor_core_kind",
        lambda base, head: _kind(head) < _kind(base),
        grave=lambda base, head: not head.tensor_core,
    ),
    Rule("async_copies", _pipelining_lost, grave=lambda base, head: not head.async_copies),
    _narrower("load_bits", lambda side: side.loads + side.async_copies),
    _narrower("store_bits", lambda side: side.stores),
    Rule("occupancy", _occupancy_lost, steady=False),
    Rule("shared", _more_shared),
    Rule("registers", _more_registers, steady=False),
    Rule("shuffles", _more_shuffles),
    _count("barriers", 2, 4),
    _count("shared_accesses", 2, 16),
    _count("tensor_core", 2, 4),
    _count("loads", 1.5, 4),
    _count("stores", 1.5, 4),
    _count("instructions", 2, 100),
    Rule(
        "loop_instructions",
        lambda base, head: (
            base.loops == head.loops and _count("loop_instructions", 1.5, 50).lost(base, head)
        ),
    ),
)
