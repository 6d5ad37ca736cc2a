"""Writes small suites, and reads their records."""

from textwrap import dedent

from tests.harness import run_suite


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text).lstrip("\n"))


def run(folder, files, *arguments, only=(), options=()):
    write(folder, files)
    if only:
        (folder / "only").write_text("\n".join(only))
        options = [*options, "--only", "only"]
    section = run_suite(folder, *arguments, options=options)
    assert section.damage is None
    return section


def by_name(section):
    """Each test's records, by the last part of its id."""
    found = {}
    for test in section.tests:
        found.setdefault(test.id.split("::")[-1], []).append(test)
    return found


def outcomes(section):
    return {name: [str(test.outcome) for test in tests] for name, tests in by_name(section).items()}


def excerpt(log):
    """What the terminal shows of it."""
    return "\n".join(log[-4000:].splitlines()[-15:])
