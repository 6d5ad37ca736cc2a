"""Ways to spoil a kernel's PTX, and a second opinion on whether it needs its barriers."""

import re
from dataclasses import replace
from unittest import mock

import numpy as np

from passblame_runner.semantics import NotJudged
from passblame_runner.semantics.ptx import check, schedule
from passblame_runner.semantics.ptx.check import sampled_run
from passblame_runner.semantics.ptx.threads import Trap

BARRIER = re.compile(r"\b(bar|barrier)(\.cta)?\.sync\b[^;]*;")
INSTRUCTION = re.compile(r"(?m)^\s*(@!?%\w+\s+)?([a-z][\w.:]*)[^;\n]*;")
OTHERS = {
    "add": "sub",
    "sub": "add",
    "and": "or",
    "or": "xor",
    "xor": "and",
    "shl": "shr",
    "min": "max",
    "max": "min",
    "lt": "le",
    "gt": "ge",
    "eq": "ne",
    "ne": "eq",
    "mul": "add",
    "bfly": "up",
    "up": "down",
    "s32": "u32",
    "rn": "rz",
    "f16": "bf16",
    "bf16": "f16",
}


def without_barriers(binary):
    return replace(binary, text=BARRIER.sub("", binary.text))


def without_waits(binary, opcode):
    """A wait that gives a predicate gives true."""

    def instead(found):
        return f"mov.pred {found[1]}, 1;" if found[1] else ""

    pattern = rf"{re.escape(opcode)}\S*\s+(?:(\S+),)?[^;]*;"
    return replace(binary, text=re.sub(pattern, instead, binary.text))


def _one_of(pattern, line, random, change):
    found = list(re.finditer(pattern, line))
    if not found:
        return line
    chosen = random.choice(found)
    return line[: chosen.start()] + change(chosen) + line[chosen.end() :]


def with_a_fault(binary, random):
    """One instruction is dropped, or gets another operation, number, register or guard."""
    found = random.choice(list(INSTRUCTION.finditer(binary.text)))
    line = found[0]
    changes = [
        lambda: "",
        lambda: _one_of(rf"\b({'|'.join(OTHERS)})\b", line, random, lambda m: OTHERS[m[0]]),
        lambda: _one_of(
            r"(?<=[ +])\d+\b", line, random, lambda m: str(int(m[0]) ^ 1 << random.randrange(6))
        ),
        lambda: _one_of(
            r"(%[a-z]+)(\d+)", line, random, lambda m: m[1] + str(max(1, int(m[2]) - 1))
        ),
        lambda: line.replace(found[1], "") if found[1] else line,
    ]
    new = random.choice([each for change in changes if (each := change()) != line])
    return replace(binary, text=binary.text[: found.start()] + new + binary.text[found.end() :])


def differ(one, other):
    return bool(one.trap) != bool(other.trap) or not one.memory.leaves_the_same(other.memory)


def shows(reference, binary):
    outcome = check.check(reference, binary)
    return bool(outcome.flaw or outcome.faults)


def skewed_run(reference, binary, backwards):
    """Each warp runs for as long as it can before the next starts. No race is searched for."""
    team, in_lockstep = 128 if "wgmma" in binary.text else 32, schedule._next

    def one_team(waiting, registers, threads):
        teams = np.arange(threads.width) // team
        for leader in sorted(set(teams.tolist()), reverse=backwards):
            own = {at: some for at, on in waiting.items() if (some := on & (teams == leader)).any()}
            try:
                stretch, on = in_lockstep(own, registers, threads)
            except (Trap, NotJudged):
                continue
            if (rest := waiting.pop(stretch) & ~on).any():
                waiting[stretch] = rest
            return stretch, on
        return in_lockstep(waiting, registers, threads)

    with mock.patch.object(schedule, "_next", one_team):
        return sampled_run(reference, binary)


def needs_barriers(reference, binary):
    """Whether, without them, some order of its warps gives other results."""
    right, stripped = sampled_run(reference, binary), without_barriers(binary)
    return any(differ(right, skewed_run(reference, stripped, way)) for way in (False, True))
