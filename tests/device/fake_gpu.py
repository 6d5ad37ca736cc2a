"""A pytest plugin that makes a run with no GPU take the GPU's path. The executor plays the GPU.

Give `-p tests.device.fake_gpu` to a run with `--device cpu`. `CHECKERS` may name a mishap.
"""

import os

import pytest

from passblame_runner import calls
from passblame_runner.blame.by_execution import on_device
from passblame_runner.checking import pool
from passblame_runner.device import runnable
from passblame_runner.device.isolated_launch import Replay
from passblame_runner.imports import when_imported
from passblame_runner.recording.side_effects import SideEffects
from passblame_runner.semantics import execute
from tests.device.fake_driver import FakeDriver, real

PATCH = pytest.MonkeyPatch()
DRIVER = FakeDriver().install(PATCH)
PATCH.setattr(SideEffects, "watch", lambda *_: None)  # as on a GPU, where nothing is guessed
if os.environ.get("CHECKERS") == "die":
    PATCH.setattr(pool, "CHECKER", "no_such_module")
elif os.environ.get("CHECKERS") == "overrun":
    PATCH.setattr(pool, "CHECK_SECONDS", 0.001)
elif os.environ.get("CHECKERS") == "lag":
    PATCH.setattr(pool.Check, "ready", lambda check: False)


def install():
    from passblame_runner.capture.triton import arguments, cuda, hooks, launches, stand_in
    from passblame_runner.standin import memory

    launcher, programs = launches.Launches.launcher, {}

    def on_the_executor(self, source, metadata):
        def launch(x, y, z, stream, function, packed, about, on_enter, on_exit, *values):
            kernel = self.kernels.by_key[metadata.hash].kernel
            programs[metadata.name] = kernel.program(kernel.compilation.last)
            call = arguments.make_call(source, (x, y, z), values, stand_in._HostMemory(set()))
            execution = execute(programs[metadata.name], call, check_faults=False)
            execution.commit()
            if execution.machine.stray_write:
                DRIVER.status = real.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS
            if on_exit:
                on_exit(about)

        return launcher(self, source, metadata, launch)

    def allocations(_):
        storages = (each() for each in memory._exposed.values())
        return [(each.data_ptr(), each.nbytes()) for each in storages if each is not None]

    def replay(folder, name, *limits):
        launch = runnable.load(folder, name)
        execute(programs[launch.metadata["name"]], launch.call, check_faults=False).commit()
        return Replay([[storage.data for storage in calls.storages(launch.call)]])

    PATCH.setattr(launches.Launches, "launcher", on_the_executor)
    PATCH.setattr(hooks, "StandIn", lambda judge, *_: cuda.Cuda(judge, 60))
    PATCH.setattr(hooks, "Promises", lambda *_: None)
    PATCH.setattr(on_device, "replay", replay)
    PATCH.setattr(on_device, "sanitizer_view", lambda *arguments: None)
    PATCH.setattr(cuda._DeviceMemory, "_allocations", property(allocations))


when_imported("triton", install)
