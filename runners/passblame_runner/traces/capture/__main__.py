"""`python -m passblame_runner.traces.capture TOOL --out DIR -- PYTEST_ARGS`"""

import argparse
import sys
from pathlib import Path

from passblame_runner.arguments import DROP_ABSENT, DROP_ABSENT_HELP, to_run
from passblame_runner.traces.capture import CaptureError, capture
from passblame_runner.traces.model import Tool


def main(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m passblame_runner.traces.capture",
        usage="%(prog)s {iket,proton,torch} --out DIR [--seconds N] -- PYTEST_ARGS",
        description="Run tests on a GPU under a tracing tool, and print the traces' paths.",
    )
    parser.add_argument("tool", choices=[tool.value for tool in Tool])
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    parser.add_argument(
        "--seconds", type=float, default=1800, metavar="N", help="for all runs (default: 1800)"
    )
    parser.add_argument(DROP_ABSENT, action="store_true", help=DROP_ABSENT_HELP)
    split = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:split])
    try:
        with to_run(words[split + 1 :], options.drop_absent) as arguments:
            captured = capture(options.tool, arguments, options.out, options.seconds)
    except CaptureError as error:
        print(f"{error.log}\n\nError: {error}".lstrip(), file=sys.stderr)
        return 2
    print(*captured.files, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
