"""What the arguments after `--` name: a plain script, or tests for pytest."""

import ast
import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

DROP_ABSENT = "--drop-absent"
DROP_ABSENT_HELP = "leave out test paths and node ids that do not exist here; for base only"
# Asks for autotune configs to be validated whole: `=ID,ID` or `=all`. A script may be given it too.
VALIDATE, ALL_CONFIGS = "--passblame-validate=", "all"
_FLAGS = ("-q", "-qq", "-v", "-vv", "-x", "-s")  # pytest's commonest options that take no value


def is_script(arguments: Sequence[str]) -> bool:
    """A Python file that pytest would not take for tests, by its name or its content."""
    path = Path(arguments[0]) if arguments else None
    if path is None or path.suffix != ".py" or not os.path.isfile(path):
        return False
    if path.name.startswith("test_") or path.stem.endswith("_test"):
        return False
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return False
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return not any(isinstance(n, kinds) and n.name.lower().startswith("test") for n in tree.body)


def asked_configs(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The ids of the configs to validate, and the other arguments."""
    own = [each.removeprefix(VALIDATE) for each in arguments if each.startswith(VALIDATE)]
    others = [each for each in arguments if not each.startswith(VALIDATE)]
    return [id for each in own for id in each.split(",")], others


@contextlib.contextmanager
def to_run(arguments: Sequence[str], drop_absent: bool) -> Iterator[list[str]]:
    """Test files that head added are not on base, and pytest would refuse to run the others.

    Head never drops a path: one that a PR has lost must fail the run.
    """
    # What follows a script are its own arguments.
    if not drop_absent or is_script(arguments) or "--pyargs" in arguments:
        yield list(arguments)
        return
    paths = {
        number: os.path.lexists(argument.partition("::")[0])
        for number, (before, argument) in enumerate(zip(("", *arguments), arguments, strict=False))
        if not argument.startswith(("-", "@"))
        if not before.startswith("-") or "=" in before or before in _FLAGS
    }
    kept = [argument for number, argument in enumerate(arguments) if paths.get(number, True)]
    if not paths or any(paths.values()):
        yield kept
        return
    # With no path, pytest would run every test. One outside the project would move its root.
    with tempfile.TemporaryDirectory(prefix=".passblame-", dir=".") as empty:
        yield [*kept, empty]
