"""The folder that a command was started in, and the config that applies to it."""

from dataclasses import dataclass
from pathlib import Path

import click

from passblame.config import (
    CONFIG_PATH,
    MAX_CONFIG_BYTES,
    Config,
    ConfigError,
    MatrixCell,
    parse_config,
)


@dataclass(frozen=True)
class Project:
    here: Path
    top: Path  # of the git repository; without one, the same as `home`
    home: Path  # where the config's paths start
    config: Config | None

    @property
    def in_git(self) -> bool:
        return (self.top / ".git").exists()

    def cell(self, name: str | None) -> MatrixCell:
        cells = (self.config or Config()).matrix
        for cell in cells:
            if name is None or cell.name.lower() == name.lower():
                return cell
        names = ", ".join(cell.name for cell in cells)
        raise click.BadParameter(f"there is no cell {name!r}. Cells: {names}", param_hint="--cell")


def find_project(config_file: Path | None) -> Project:
    """The nearest config at or above the working folder, and not outside its repository."""
    here = Path.cwd()
    folders = [here, *here.parents]
    top = next((folder for folder in folders if (folder / ".git").exists()), None)
    within = folders[: folders.index(top) + 1] if top else folders
    home = next((folder for folder in within if (folder / CONFIG_PATH).is_file()), None)
    file = config_file or (home and home / CONFIG_PATH)
    home = home or top or here
    return Project(here, top or home, home, _read(file) if file else None)


def _read(file: Path) -> Config:
    try:
        with open(file, "rb") as stream:
            return parse_config(stream.read(MAX_CONFIG_BYTES + 1), check_times=False)
    except OSError as error:
        raise click.ClickException(f"{file}: {error.strerror}") from None
    except ConfigError as error:
        shown = str(file).removeprefix(f"{Path.cwd()}/")
        lines = (f"{shown}, {mistake}" for mistake in error.mistakes)
        raise click.ClickException("\n".join(lines)) from None
