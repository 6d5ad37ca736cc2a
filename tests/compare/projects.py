"""Made-up projects, pull requests on them, and the records that the runner would write."""

import copy
import itertools
from dataclasses import dataclass, field

from passblame_runner.records import (
    Definition,
    Kind,
    Launch,
    Location,
    Outcome,
    Problem,
    Site,
    Source,
    Test,
    Verdict,
)
from tests.results.samples import section

FAULTS = ("out-of-bounds-read", "out-of-bounds-write", "race")
ERRORS = ("AssertionError: Tensor-likes are not close!", "KeyError: 'x'")
_fresh = itertools.count()


@dataclass
class Kernel:
    """`key`, here and below, is what it really is. The records never hold it."""

    key: int
    module: str
    name: str
    arguments: list[str]
    faults: set = field(default_factory=set)  # of (what, the argument's position, statement)
    edits: int = 0
    judged: bool = True


@dataclass
class Function:
    key: int
    file: str
    name: str
    kernels: list[int]
    cases: dict  # by parameters: an Outcome, or (statement, error) for a failure
    collected: bool = True


@dataclass
class Project:
    kernels: dict[int, Kernel]
    functions: dict[int, Function]

    def records(self):
        records = [Launch("test_z.py::test_z", "z.z", 0, Verdict.AGREES)]
        for function in self.functions.values():
            for case, result in function.cases.items() if function.collected else ():
                records += self._test(function, case, result)
        return section(*records, *self._sources())

    def _test(self, function, case, result):
        id, body = id_of(function, case), f"test {function.key}"
        if result in (Outcome.SKIPPED, Outcome.DESELECTED):
            return [Test(id, result, body=body)]
        launches = [_launch(id, self.kernels[key]) for key in function.kernels]
        if isinstance(result, Outcome):
            return [Test(id, result, body=body), *launches]
        statement, error = result
        called = self.kernels[function.kernels[0]].name
        site = Site(function.name, f"check({called}, {statement})", 0, f"shape {statement}")
        location = Location(function.file, statement)
        return [Test(id, Outcome.FAILED, error, None, location, site=site, body=body), *launches]

    def _sources(self):
        for each in self.kernels.values():
            defined = Definition(each.name, _body(each), " ".join(each.arguments))
            yield Source(f"{each.module}.py", kernels=(defined,))
        for each in self.functions.values():
            yield Source(each.file, tests=(each.name,))


def id_of(function, case):
    return f"{function.file}::{function.name}" + (f"[{case}]" if case else "")


def _body(kernel):
    return f"kernel {kernel.key} {kernel.edits}"


def _launch(test, kernel):
    problems = []
    for what, at, statement in sorted(kernel.faults) if kernel.judged else ():
        argument = kernel.arguments[at]
        site = Site(kernel.name, f"{argument}[{statement}]", 0, f"shape {statement}", argument, at)
        problems.append(Problem(Kind.KERNEL_FAULT, f"at `{argument}`", fault=what, site=site))
    verdict = Verdict.FAULTY if problems else Verdict.AGREES
    return Launch(
        test,
        f"{kernel.module}.{kernel.name}",
        0,
        verdict if kernel.judged else Verdict.NOT_JUDGED,
        shapes=tuple(f"{name}: float32[8]" for name in kernel.arguments),
        location=Location(f"{kernel.module}.py", 1),
        problems=tuple(problems),
        body=_body(kernel),
    )


def _a_fault(chance):
    return chance.choice(FAULTS), chance.randrange(2), chance.randrange(3)


def _a_failure(chance):
    return chance.randrange(3), chance.choice(ERRORS)


def project(chance):
    kernels, functions = {}, {}
    for key in range(4):
        faults = {_a_fault(chance) for _ in range(chance.choice([0, 0, 1, 2]))}
        kernels[key] = Kernel(key, f"m{key % 2}", f"k{key}", [f"x{key}", f"y{key}"], faults)
    for key in range(6):
        results = [Outcome.PASSED] * 5 + [Outcome.SKIPPED, _a_failure(chance), _a_failure(chance)]
        cases = {case: chance.choice(results) for case in chance.choice([[""], ["a", "b", "c"]])}
        used = chance.sample(range(4), chance.choice([1, 1, 2]))
        functions[key] = Function(key, f"test_{key % 3}.py", f"test_{key}", used, cases)
    return Project(kernels, functions)


def changed(base, chance):
    """With up to two edits that may well do harm."""
    head = copy.deepcopy(base)
    for _ in range(chance.randrange(3)):
        if not head.functions:
            break
        function = chance.choice([*head.functions.values()])
        kernel, case = head.kernels[function.kernels[0]], chance.choice([*function.cases])
        match chance.randrange(9):
            case 0:
                kernel.faults.add(_a_fault(chance))
                kernel.edits += 1
            case 1:
                kernel.faults = {_a_fault(chance)} if chance.random() < 0.5 else set()
                kernel.edits += 1
            case 2:
                function.cases[case] = _a_failure(chance)
            case 3:
                function.cases[case] = chance.choice([o for o in Outcome if o != Outcome.FAILED])
            case 4:
                function.collected = False
            case 5:
                del head.functions[function.key]
            case 6:
                del head.kernels[kernel.key]
                kept = head.functions.items()
                head.functions = {key: it for key, it in kept if kernel.key not in it.kernels}
            case 7:
                kernel.judged = False
                kernel.edits += 1
            case 8 if len(function.cases) > 1:
                del function.cases[case]
    return head


def renamed(project, chance, parameters=True):
    """The same project, with some of everything renamed or moved."""
    new = copy.deepcopy(project)

    def perhaps(name):
        return f"{name}_{next(_fresh)}" if chance.random() < 0.5 else name

    modules, files = {}, {}
    for kernel in new.kernels.values():
        kernel.module = modules.setdefault(kernel.module, perhaps(kernel.module))
        kernel.name, kernel.arguments = perhaps(kernel.name), [*map(perhaps, kernel.arguments)]
    for function in new.functions.values():
        function.file = files.setdefault(function.file, f"{perhaps(function.file[:-3])}.py")
        # One that is not collected is known by its name alone.
        function.name = perhaps(function.name) if function.collected else function.name
        if parameters and chance.random() < 0.3:
            form = chance.choice(["{0}-{1}", "{1}-{0}"])
            cases = itertools.product(function.cases.items(), ("0", "1"))
            function.cases = {form.format(c, seed).strip("-"): it for (c, it), seed in cases}
    return new
