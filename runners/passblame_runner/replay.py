"""Shows a reproducer's fault again: `python -m passblame_runner.replay BUNDLE`.

Exits 1 if it shows, 0 if it does not, and 2 if that cannot be told.
"""

import sys
import warnings
from pathlib import Path

from passblame_runner.blame.by_execution.bundle import BundleError, unpack
from passblame_runner.capture.table import FRONTS, resumed
from passblame_runner.semantics import NotJudged


def replay(path: Path) -> int:
    experiment, description = unpack(path)
    try:
        pipeline = resumed(description)
    except LookupError as error:
        raise BundleError(f"{path} cannot be replayed: {error}") from error
    here = pipeline.describe()
    passes = dict.fromkeys((experiment.start.name, experiment.stop.name))
    title = FRONTS[here["compiler"]].title
    print(f"{title} {here['compiler_version']}, {here['arch']}: {' to '.join(passes)}")
    fault = experiment.observe(pipeline)
    print(f"The fault shows ({experiment.kind}): {fault}" if fault else "The fault does not show.")
    return 1 if fault else 0


def main() -> int:
    warnings.simplefilter("ignore")
    if len(sys.argv) != 2:
        print(__doc__, file=sys.stderr)
        return 2
    try:
        return replay(Path(sys.argv[1]))
    except (BundleError, NotJudged) as error:
        print(f"Could not tell: {error}", file=sys.stderr)
    except Exception as error:  # exit status 1 would claim that the fault shows
        print(f"Could not tell: {type(error).__name__}: {error}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
