"""The variables by which `run-iket` gets into a process and tells it which pass this is."""

import json
from collections.abc import Mapping
from pathlib import Path

# IKET 4.8 sets the first name, and 4.6 and 4.7 the second.
CONFIG_VARIABLES = ("IKET_INJECTION_CONFIG", "SMODEL_INJECTION_CONFIG")
VARIABLES = ("CUDA_INJECTION64_PATH", *CONFIG_VARIABLES)
TVM_VARIABLE = "TVM_IKET_INJECTED_CHILD_ENABLE"  # without it, TVM drops a kernel's annotations
PASSES = ("tracker", "iket")


def config_path(environment: Mapping[str, str]) -> str | None:
    return next(filter(None, map(environment.get, CONFIG_VARIABLES)), None)


def current_pass(environment: Mapping[str, str]) -> str | None:
    if not (path := config_path(environment)):
        return None
    try:
        return str(json.loads(Path(path).read_bytes())["toolName"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
