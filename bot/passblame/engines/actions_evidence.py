"""On an Actions runner: fetches what base has shown, from the artifacts of base's own runs.

    python -m passblame.engines.actions_evidence FOLDER

It reads the spec from standard input, and the workflow's token from `TOKEN`. A file's name is the
digest of its content, and comes from the bot, so no other run can pass its own off as base's.
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from passblame.github.actions import Actions
from passblame.github.auth import TokenAuth
from passblame.github.client import GitHub
from passblame.github.errors import GitHubError
from passblame.results import ResultsError, unpack_artifact
from passblame.results.limits import MAX_ARCHIVE_BYTES
from passblame.spec import EvidenceFile, from_json


def _contents(actions: Actions, wanted: EvidenceFile) -> Iterator[bytes]:
    for upload in actions.artifacts(wanted.run):
        if upload.name.startswith("passblame-"):
            with tempfile.TemporaryDirectory(prefix="passblame-") as folder:
                actions.download(upload.id, archive := Path(folder, "zip"), MAX_ARCHIVE_BYTES)
                if content := unpack_artifact(archive.read_bytes()).files.get(wanted.name):
                    yield content


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir()
    for wanted in from_json(sys.stdin.buffer.read()).evidence:
        try:
            github = GitHub(os.environ["GITHUB_API_URL"], TokenAuth(os.environ["TOKEN"]))
            actions = github.repo(os.environ["GITHUB_REPOSITORY"]).actions
            if (content := next(_contents(actions, wanted), None)) is None:
                raise ResultsError("its artifact has expired")
            (folder / wanted.name).write_bytes(content)
        except (GitHubError, ResultsError) as error:
            print(f"What run {wanted.run} has shown will be checked again: {error}")


if __name__ == "__main__":
    main()
