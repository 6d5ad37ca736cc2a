"""What a side's checkout defines, to tell what was deleted from what no longer runs."""

from collections import Counter
from collections.abc import Container
from functools import cached_property

from passblame.compare.identity import file_of, function_of
from passblame.results import Section
from passblame_runner.records import Definition, Launch, Outcome


def names_in(test_id: str) -> list[str]:
    """Its classes and its function, as a source record names them."""
    parts = function_of(test_id).split("::")[1:]
    return ["::".join(parts[: n + 1]) for n in range(len(parts))]


class Definitions:
    def __init__(self, section: Section) -> None:
        self._section = section
        self.known = bool(section.sources)

    @cached_property
    def _kernels(self) -> dict[tuple[str, str], Definition]:
        sources = self._section.sources
        return {(source.path, each.name): each for source in sources for each in source.kernels}

    @cached_property
    def idle_tests(self) -> Counter[str]:
        """By name, how many test functions and classes are defined and were not collected."""
        tests = self._section.tests
        # A file that is skipped whole, or broken, has a record that speaks for its tests.
        said = tuple(f"/{t.id}" for t in tests if "::" not in t.id and t.outcome != Outcome.PASSED)
        sources = (each for each in self._section.sources if not f"/{each.path}".endswith(said))
        defined = Counter(name for source in sources for name in set(source.tests))
        collected = {(file_of(test.id), name) for test in tests for name in names_in(test.id)}
        return defined - Counter(name for _, name in collected)

    def of(self, launch: Launch) -> list[tuple[str, str]]:
        """The paths and names of the definitions that may be this launch's kernel."""
        name = launch.kernel.rpartition(".")[2]
        # A compile's body is that of the function which asked for it.
        found = self._by_body.get(launch.body, [])
        named = [key for key in found if key[1] == name]
        file = "/" + launch.location.path.rpartition("/")[2] if launch.location else "/"
        if not named:
            named = (self._by_name.get(name) if launch.stages else None) or found
        return [key for key in named if f"/{key[0]}".endswith(file)] or named

    def has(self, key: tuple[str, str]) -> bool:
        return key in self._kernels

    def outlives(
        self, key: tuple[str, str], base: "Definitions", tested: Container[object]
    ) -> bool:
        """Whether base's kernel is still here untested, though it may be renamed, moved or edited.

        `tested` holds the bodies of those that are.
        """
        old = base._kernels[key]
        return self.has(key) or any(
            old.name == each.name or old.body == each.body or old.parameters == each.parameters
            for new, each in self._kernels.items()
            if not base.has(new) and each.body not in tested
            if each.body == old.body or each.body not in base._by_body  # or it is another, moved
        )

    @cached_property
    def _by_body(self) -> dict[str | None, list[tuple[str, str]]]:
        found: dict[str | None, list[tuple[str, str]]] = {}
        for key, each in self._kernels.items():
            found.setdefault(each.body, []).append(key)
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        found: dict[str, list[tuple[str, str]]] = {}
        for key in self._kernels:
            found.setdefault(key[1], []).append(key)
        return found
