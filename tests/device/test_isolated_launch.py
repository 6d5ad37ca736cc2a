"""Saved launches run again with no compiler, and are timed one job at a time."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from passblame_runner.device import NoGpu, open_gpu, time_pair
from passblame_runner.device.isolated_launch import replay
from passblame_runner.device.runnable import save_binary, save_call
from tests.device import launches
from tests.harness import environment


def replayed(launch, folder):
    save_call(folder, launch.call)
    save_binary(folder, "kernel", launch.cubin, launch.metadata)
    ran = replay(folder, "kernel", 3, 10)
    assert (ran.fault, len(ran.results)) == (None, 1)
    return ran.results[0]


@pytest.mark.gpu
def test_every_replay_starts_from_the_saved_inputs(tmp_path):
    (x,) = replayed(launches.iterations(2)(1), tmp_path)
    np.testing.assert_allclose(x.view(np.float32), np.exp(-(launches.random(2048) ** 2)), atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("more", [{}, {"launch_pdl": True, "triton_version": "3.7.1"}])
def test_host_descriptors_are_encoded_again(tmp_path, more):
    launch = launches.descriptors()
    launch = dataclasses.replace(launch, metadata=launch.metadata | more)
    source, target = replayed(launch, tmp_path)
    assert np.array_equal(target.view(np.float32), 2 * source.view(np.float32))


@pytest.mark.gpu
def test_a_launch_in_clusters_is_replayed(tmp_path):
    launch = launches.iterations(4, num_ctas=2)(1)
    (x,) = replayed(launch, tmp_path)
    np.testing.assert_allclose(x.view(np.float32), np.exp(-(launches.random(4096) ** 2)), atol=1e-5)


@pytest.mark.gpu
def test_a_timing_records_its_conditions():
    launch = launches.iterations(1024)(100)
    with open_gpu() as gpu:
        timing = time_pair(gpu, launch, launch)
    assert timing.low < timing.ratio < timing.high
    assert timing.rounds >= 24 and min(timing.clock_mhz) > 0


@pytest.mark.gpu
def test_a_second_job_waits_for_the_gpu():
    code = "from passblame_runner.device import open_gpu\nwith open_gpu(): pass"
    with open_gpu():
        other = subprocess.Popen([sys.executable, "-c", code], env=environment())
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(8)
    assert other.wait(300) == 0


def test_no_gpu_is_its_own_error():
    code = "from passblame_runner.device import open_gpu\nwith open_gpu(): pass"
    variables = environment() | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", code], env=variables, capture_output=True, text=True
    )
    assert f"{NoGpu.__name__}: no GPU can be used" in done.stderr
