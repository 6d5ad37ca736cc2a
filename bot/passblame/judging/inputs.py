"""Reads tasks, answers and manifests as people save them."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from passblame.encoding import decoded
from passblame_runner.answers import tasks

MAX_SOURCE_BYTES = 1 << 20
MAX_MANIFEST_BYTES, MAX_ANSWERS = 64 << 20, 100_000


class BadInput(ValueError):
    pass


@dataclass(frozen=True)
class Entry:
    id: str
    task: Path
    answer: Path


def read_text(path: Path, most: int = MAX_SOURCE_BYTES) -> str:
    try:
        with path.open("rb") as file:
            if len(content := file.read(most + 1)) > most:
                raise ValueError(f"it is larger than {most >> 20} MiB")
        return decoded(content).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise BadInput(f"{path}: {error}") from None


def read_task(path: Path) -> str:
    text = read_text(path)
    try:
        if tasks.benchmark_of(text):
            return text
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise BadInput(f"{path} is not Python: {error}") from None
    raise BadInput(
        f"{path} is no task: KernelBench's define `Model`, `get_inputs` and `get_init_inputs`, "
        "and TritonBench's have a `test_` function below a line of `#`"
    )


def read_manifest(path: Path) -> list[Entry]:
    entries: dict[str, Entry] = {}
    answers: Counter[str] = Counter()
    for number, line in enumerate(read_text(path, MAX_MANIFEST_BYTES).split("\n"), 1):
        if not (line := line.strip()) or line.startswith(("#", "//")):
            continue
        where = f"{path}, line {number}"
        try:
            fields = {key.strip().lower(): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError):
            raise BadInput(f"{where} is not a JSON object") from None
        task, answer = fields.get("task"), fields.get("answer")
        if not (isinstance(task, str) and isinstance(answer, str)) or "\0" in task + answer:
            raise BadInput(f"{where} needs the paths `task` and `answer`")
        answers[task] += 1
        usual = task if answers[task] == 1 else f"{task} #{answers[task]}"
        if (id := usual if fields.get("id") is None else str(fields["id"])) in entries:
            raise BadInput(f"{where} repeats the id {id!r:.100}")
        entries[id] = Entry(id, path.parent / task, path.parent / answer)
        if len(entries) > MAX_ANSWERS:
            raise BadInput(f"{path} lists more than {MAX_ANSWERS:,} answers")
    if not entries:
        raise BadInput(f"{path} lists no answer")
    return list(entries.values())
