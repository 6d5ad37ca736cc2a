"""The command line with which a job starts the runner for one side."""

import time
from collections.abc import Mapping
from pathlib import Path

from passblame.environments.workspace import Workspace
from passblame.spec import JobKind, JobSpec, Side
from passblame_runner.arguments import DROP_ABSENT

# The runner is told to stop this much earlier than it is killed, so that it can close its section.
CLOSING_SECONDS = 15
# A side's time for running its tests with further seeds.
SEED_SECONDS = {JobKind.RETRY: 120, JobKind.TRIALS: 300}


def runner_command(
    spec: JobSpec,
    side: Side,
    workspace: Workspace,
    deadline: float,
    given: Path,
    paths: Mapping[str, Path | None],
) -> list[str]:
    """`given` is a folder that the side can only read, and `paths` has options by their names."""
    left, is_head = deadline - time.monotonic(), side.name == "head"
    options: dict[str, object] = {
        **paths,
        "--side": side.name,
        "--commit": side.commit,
        "--device": spec.cell.device,
        "--arch": spec.cell.arch,
        "--seconds": max(1, int(left - min(CLOSING_SECONDS, left / 5))),
        "--cache": workspace.compile_cache,
    }
    seeded = spec.kind in SEED_SECONDS and spec.rounds > 1
    if seeded:
        options |= {"--seeds": spec.rounds - 1, "--seed-seconds": SEED_SECONDS[spec.kind]}
    if spec.only_tests:
        (given / "only").write_text("".join(f"{test}\n" for test in spec.only_tests), "utf-8")
        options["--only"] = given / "only"
    flags = {
        "--keep-evidence": spec.reuse and not is_head,
        "--trace-uses": spec.select and not is_head,
        "--selected": spec.select and is_head,
        "--reduce": spec.reduce and is_head,
        "--in-order": seeded and spec.kind is JobKind.RETRY and is_head,
    }
    command = [workspace.python, "-m", "passblame_runner"]
    command += [str(part) for pair in options.items() if pair[1] for part in pair]
    command += ["--shard", str(spec.shard.start), str(spec.shard.stop)] if spec.shard else []
    return [*command, *filter(flags.get, flags), *suite_arguments(spec, side, workspace)]


def suite_arguments(spec: JobSpec, side: Side, workspace: Workspace) -> list[str]:
    """The end of a runner's command line. Only base may lack a path, which head then added."""
    options = [DROP_ABSENT] if side.name == "base" and side.commit else []
    return [*options, "--", *map(workspace.move, spec.pytest_args)]
