"""Behaves as `run-iket` does towards the command that it runs, with no GPU."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path


def entrypoint():
    options, command = sys.argv[1:7], sys.argv[8:]
    out = Path(options.pop(1))
    assert options == ["--output-dir", "--clobber", "profile", "--postprocess", "all"]
    shutil.rmtree(out)
    out.mkdir()
    for name in ("tracker", "iket"):
        (config := out / f"{name}.json").write_text(json.dumps({"toolName": name}))
        injected = {os.environ["STANDIN_VARIABLE"]: str(config), "CUDA_INJECTION64_PATH": "lib.so"}
        subprocess.run(command, env=os.environ | injected)  # and exit 0 whatever came of it
    shutil.copytree("written", out, dirs_exist_ok=True)
    print("[run-iket] done")
