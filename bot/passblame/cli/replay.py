"""`passblame replay`: show a reproducer's fault again, from the bundle alone."""

import json
import os
import re
import subprocess
import tempfile
import zipfile
import zlib
from pathlib import Path

import click

from passblame.cli import COULD_NOT_TELL
from passblame.cli.output import progress
from passblame.cli.suite import with_option
from passblame.environments import SetupError
from passblame.environments.interpreter import active_python, find_python, inspect
from passblame.environments.overlay import overlay
from passblame.environments.workspace import runner_folder, with_path

MAX_MANIFEST_BYTES = 4 << 20
# A bundle comes from code under test. It may choose a release, never what is installed.
_DISTRIBUTIONS = {"triton": "triton"}
_RELEASE = re.compile(r"[0-9]{1,4}(\.[0-9]{1,4}){1,3}((a|b|rc|\.post|\.dev)[0-9]{1,10}){0,2}")
_LOCAL_BUILD = re.compile(r"(\+[A-Za-z0-9.]{1,60})?")


@click.command()
@click.argument("bundle", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@with_option("--with", "packages", "the environment's own")
@click.option("--python", metavar="EXE", help="The environment.  [default: the active one]")
def replay(bundle: Path, packages: tuple[str, ...], python: str | None) -> int:
    """Show a reproducer's fault again, with the compiler release that it was found on.

    Give --with to try another compiler. Exits 1 if the fault shows, 0 if it does not, and 2 if
    that could not be told.
    """
    pin = _compiler_pin(bundle)
    try:
        interpreter = inspect(find_python(python, active_python()))
        folders = overlay([*(packages or [pin]), "numpy"], interpreter, progress=progress)
    except SetupError as error:
        hint = "" if packages else "\nGive --with to choose the compiler yourself."
        raise click.ClickException(f"{error}{hint}") from None
    own_path = os.pathsep.join(
        os.path.abspath(entry)
        for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)
        if entry
    )
    with tempfile.TemporaryDirectory(prefix="passblame-") as scratch:
        folders.insert(0, runner_folder(Path(scratch)))
        code = subprocess.call(
            [interpreter.executable, "-m", "passblame_runner.replay", str(bundle.absolute())],
            cwd=scratch,
            env=with_path(dict(os.environ), folders, own_path, interpreter.executable),
        )
    return code if code in (0, 1) else COULD_NOT_TELL


def _compiler_pin(bundle: Path) -> str:
    try:
        with zipfile.ZipFile(bundle) as archive:
            entry = archive.getinfo("manifest.json")
            # zipfile cannot bound what its other methods expand to.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("its manifest is neither stored nor deflated")
            with archive.open(entry) as stream:
                manifest = json.loads(stream.read(MAX_MANIFEST_BYTES))
        compiler, version = str(manifest["compiler"]), str(manifest["compiler_version"])
    except (KeyError, TypeError):
        why = "it has no manifest.json that names a compiler and its version"
        raise click.ClickException(f"{bundle} is not a reproducer: {why}") from None
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise click.ClickException(f"{bundle} is not a reproducer: {error}") from None
    if compiler not in _DISTRIBUTIONS:
        known = ", ".join(_DISTRIBUTIONS)
        raise click.ClickException(f"{bundle} is for {compiler[:40]!r}; known compilers: {known}")
    release = _RELEASE.match(version)
    if release is None or not _LOCAL_BUILD.fullmatch(version[release.end() :]):
        raise click.ClickException(f"{bundle} names {version[:40]!r}, which is not a version")
    return f"{_DISTRIBUTIONS[compiler]}=={version}"
