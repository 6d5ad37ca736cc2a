"""What was read from a results file."""

from dataclasses import dataclass

from passblame_runner.records import (
    End,
    Environment,
    Launch,
    Measurement,
    Pair,
    Source,
    Test,
    Timed,
    Trace,
    Use,
)


class ResultsError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the line."""


@dataclass(frozen=True)
class Section:
    """One side's records. `Section(damage=why)` stands for a side that could not be read at all."""

    environment: Environment | None = None
    tests: tuple[Test, ...] = ()
    launches: tuple[Launch, ...] = ()
    end: End | None = None
    damage: str | None = None  # why records may be lacking: cut off, or wrong closing counts
    pairs: tuple[Pair, ...] = ()
    traces: tuple[Trace, ...] = ()
    measurements: tuple[Measurement, ...] = ()
    sources: tuple[Source, ...] = ()
    timed: tuple[Timed, ...] = ()
    uses: tuple[Use, ...] = ()

    @property
    def complete(self) -> bool:
        """Whether the side ran to its end and all of its records are here."""
        return self.damage is None and self.end is not None and self.end.error is None


@dataclass(frozen=True)
class Results:
    sections: tuple[Section, ...]

    def side(self, name: str) -> Section:
        """The side's last section, or an empty one that says it is lacking."""
        for section in reversed(self.sections):
            if section.environment and section.environment.side == name:
                return section
        return Section(damage=f"the results hold no section for the {name} side")

    def side_or_last(self, name: str) -> Section:
        """For a file given as one side: any earlier run can serve as a base, whatever its name."""
        section = self.side(name)
        return section if section.environment or not self.sections else self.sections[-1]
