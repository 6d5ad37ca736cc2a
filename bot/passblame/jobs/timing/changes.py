"""Whether two sides differ in nothing but their tests."""

from collections.abc import Mapping

from passblame_runner.laps import of_the_suite

Files = Mapping[str, str | None]  # each one's version, or None if it has been edited
_PROSE = (".md", ".rst")


def only_tests_differ(base: Files | None, head: Files | None) -> bool:
    """Any file but a test's Python or a doc may be something that the project reads."""
    if base is None or head is None:
        return False
    differing = [
        path
        for path in {*base, *head}
        if not (base.get(path) and base[path] == head.get(path))
        if not path.endswith(_PROSE) and "__pycache__/" not in path
    ]
    return bool(differing) and all(p.endswith(".py") and of_the_suite(p) for p in differing)
