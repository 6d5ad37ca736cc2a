"""Renders a repository's own templates in a process of their own.

Jinja's sandbox keeps a template from reaching Python. It does not bound time or memory
(`{{ 9 ** 9 ** 9 }}`, `"x" * 10 ** 10`), so the operating system does.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from passblame.templating import engine
from passblame.templating.engine import Values

CPU_SECONDS = 2
WALL_SECONDS = 20
MEMORY_BYTES = 512 << 20
MAX_TEMPLATE_BYTES = 64 << 10


class OverrideError(Exception):
    def __init__(self, why: str, template: str, line: int | None = None) -> None:
        super().__init__(why)
        self.facts = {"why": why[:200], "template": template[:100], "line": line}


def render(
    name: str, values: Values, levels: Sequence[Values], budget: int, overrides: Mapping[str, str]
) -> str:
    blamed = name if name in overrides else min(overrides.keys() & engine.uses(name))
    request = {
        "name": name,
        "blamed": blamed,
        "values": values,
        "levels": levels,
        "budget": budget,
        # One byte over is enough for the child to refuse it, should it be used.
        "overrides": {key: text[: MAX_TEMPLATE_BYTES + 1] for key, text in overrides.items()},
    }
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=json.dumps(request, default=_plain).encode(),
            capture_output=True,
            timeout=WALL_SECONDS,
            # None of the bot's secrets. A Python outside the system's folders may need its library.
            env={
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
                "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
            },
        )
        reply = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        raise OverrideError("it was stopped at its limit of time or memory", blamed) from None
    except OSError as error:
        raise OverrideError(f"its sandbox did not start ({error.strerror})", blamed) from None
    if "text" not in reply:
        raise OverrideError(**reply)
    return str(reply["text"])


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return getattr(value, "__dict__", None) or str(value)


def _out_of_time(*_: object) -> None:
    raise TimeoutError(f"it takes more than {CPU_SECONDS} s")


def _serve(request: dict[str, Any]) -> dict[str, Any]:
    name, overrides = request["name"], request["overrides"]

    def load(wanted: str) -> tuple[str, str, None] | None:
        # An override can build on the template that it replaces, as `default/NAME`.
        if wanted not in overrides:
            ours = engine.packaged(wanted.removeprefix("default/"))
            return None if ours is None else (ours, f"default/{wanted}", None)
        if len(overrides[wanted].encode(errors="replace")) > MAX_TEMPLATE_BYTES:
            raise OverrideError(f"it is larger than {MAX_TEMPLATE_BYTES >> 10} KiB", wanted)
        return overrides[wanted].removeprefix("\ufeff"), wanted, None

    try:
        environment = engine.environment(engine.Flavour.of(name), jinja2.FunctionLoader(load))
        template = environment.get_template(name)
        text = engine.fit(template, request["values"], request["levels"], request["budget"])
        if not text.strip():
            raise OverrideError("it writes nothing", request["blamed"])
        return {"text": text}
    except OverrideError as error:
        return error.facts
    except jinja2.TemplateSyntaxError as error:
        return OverrideError(error.message or "", error.name or name, error.lineno).facts
    except Exception as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        why = str(error)
        if isinstance(error, MemoryError):
            why = f"it needs more than {MEMORY_BYTES >> 20} MiB"
        elif isinstance(error, jinja2.TemplateNotFound):
            why = f"there is no template {error.name}"
        frames = traceback.extract_tb(error.__traceback__)
        places = [(each.filename, each.lineno) for each in frames if each.filename in overrides]
        return OverrideError(why, *(places[-1] if places else (request["blamed"], None))).facts


def _main() -> None:
    request = json.load(sys.stdin)
    # The timer lets us name the line. The hard limit ends what never returns to Python.
    limits = {
        resource.RLIMIT_CPU: CPU_SECONDS + 1,
        resource.RLIMIT_AS: MEMORY_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for limit, value in limits.items():
        with contextlib.suppress(ValueError):  # it is lower already
            resource.setrlimit(limit, (value, value))
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    json.dump(_serve(request), sys.stdout)


if __name__ == "__main__":
    _main()
