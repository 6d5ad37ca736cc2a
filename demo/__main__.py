"""Opens a pull request that moves Triton from 3.5.1 to 3.8.0, and prints what the bot answers."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from passblame.environments import SetupError
from passblame.environments.overlay import overlay
from passblame.environments.sandbox import Sandbox, why_unusable
from tests.github_standin import StandIn, files_of

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "pooling"
BASE, HEAD = "triton==3.5.1", "triton==3.8.0"
NAMES_A_PASS = re.compile(r"compiler pass `([\w-]+)`")
LIMIT_SECONDS = 1500
BEGAN = time.monotonic()


def say(text: str) -> None:
    print(f"[{time.monotonic() - BEGAN:5.1f} s] {text}", file=sys.stderr, flush=True)


@contextmanager
def bot(environment: dict[str, str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    # An operator's own settings must not lead the demo to a real GitHub or database.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PASSBLAME_") or name == "PASSBLAME_CACHE_DIR"
    }
    command = [sys.executable, "-m", "passblame", "serve", "--port", "0"]
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=inherited | environment, stderr=output)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def play(hub: StandIn, folder: Path, **settings: str) -> str:
    """Returns the bot's comment, or nothing if it made none."""
    repo = hub.create_repo("example/pooling", files_of(EXAMPLE))
    log = folder / "serve.log"
    settings |= {"DATA_DIR": str(folder / "data"), "LOCAL_JOBS": "2", "POLL_SECONDS": "3"}
    if all(map(why_unusable, Sandbox)):
        say("This machine has no sandbox. The example is our own code, so it runs without one")
        settings["SANDBOX"] = "none"
    environment = hub.bot_environment(app=True) | {f"PASSBLAME_{k}": v for k, v in settings.items()}
    with bot(environment, log) as process:

        def going() -> bool:
            time.sleep(0.1)
            if process.poll() is not None or time.monotonic() > BEGAN + LIMIT_SECONDS:
                sys.exit(f"The bot gave no verdict. Its log:\n{log.read_text()}")
            return True

        while going() and not (url := re.search(r"msg=listening url=(\S+)", log.read_text())):
            pass
        assert url
        hub.hooks.url = f"{url[1]}/webhook"
        say(f"passblame serve listens on {url[1]}; GitHub is stood in for on {hub.url}")
        pull = repo.open_pull({"requirements.txt": f"{HEAD}\n"})
        (status,) = hub.hooks.last("pull_request").statuses
        say(f"Pull request 1 moves {BASE} to {HEAD}; its signed webhook was answered {status}")
        shown = 0
        while going():
            history = list(pull.check.history) if pull.check else []
            for _, title in history[shown:]:
                say(f"Check: {title}")
            shown = len(history)
            if history and history[-1][0] == "completed":
                break
    return str(pull.bot_comments[-1].body) if pull.bot_comments else ""


def folded(comment: str) -> str:
    """As GitHub first shows it."""
    comment = re.sub(r"(?m)^<!-- passblame.*\n", "", comment)
    return re.sub(r"(?s)<details>\s*<summary>(.*?)</summary>.*?</details>", r"▸ \1", comment)


@click.command()
@click.option("--whole", is_flag=True, help="Print the comment's folded evidence too.")
def main(whole: bool) -> None:
    try:
        for release in (BASE, HEAD):
            say(f"Getting {release} (a download the first time)")
            overlay([release], sys.executable)
    except SetupError as error:
        sys.exit(str(error))
    with tempfile.TemporaryDirectory(prefix="passblame-demo-") as name:
        with StandIn(Path(name, "github")) as hub:
            comment = play(hub, Path(name))
        print("", comment if whole else folded(comment), sep="\n", flush=True)
        if not (named := NAMES_A_PASS.search(comment)):
            sys.exit(f"No comment names a pass. The log:\n{Path(name, 'serve.log').read_text()}")
    say(f"The comment names {named[1]}" + ("" if whole else "; --whole unfolds its evidence"))


if __name__ == "__main__":
    main()
