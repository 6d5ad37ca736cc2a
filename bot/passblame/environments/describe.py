"""What an interpreter says of itself. Also run as a script, by any Python 3."""

import json
import os
import platform
import sys
from importlib.machinery import EXTENSION_SUFFIXES


def describe() -> "dict[str, object]":
    version = platform.python_version()
    return {
        "executable": sys.executable,
        "version": version,
        "abi": EXTENSION_SUFFIXES[0].strip(".").rsplit(".", 1)[0],
        "prefixes": [sys.prefix, sys.base_prefix],
        # The first entry is the folder of whatever script is running.
        "path": [entry for entry in sys.path[1:] if os.path.isabs(entry)],
        "markers": {
            "implementation_name": sys.implementation.name,
            "implementation_version": version,
            "platform_machine": platform.machine(),
            "python_full_version": version,
            "python_version": ".".join(version.split(".")[:2]),
        },
    }


if __name__ == "__main__":
    print("\n" + json.dumps(describe()))
