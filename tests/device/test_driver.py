"""What one GPU cannot show, against a fake of the driver: a second GPU, MIG and old drivers."""

import ctypes
import dataclasses
import subprocess
from contextlib import ExitStack

import pytest

from passblame.config import Config
from passblame.setup.machine import _check_gpus
from passblame_runner import calls, cards, environment
from passblame_runner.capture.triton.driver import StandInDriver
from passblame_runner.compilers.cubin import parameter_sizes
from passblame_runner.device import Gpu
from passblame_runner.device.kernel import Kernel
from passblame_runner.semantics import Descriptor
from tests.device import launches
from tests.device.fake_driver import FakeDriver, FakeLibrary

MIG = "NVIDIA H100 80GB HBM3 MIG 3g.40gb"


@pytest.fixture(scope="module")
def tiles():
    return launches.descriptors()


def launched(driver, runnable, **metadata):
    """The launch's attributes by name, and its first parameter as a TMA map."""
    runnable = dataclasses.replace(runnable, metadata=runnable.metadata | metadata)
    addresses = dict.fromkeys(calls.storages(runnable.call), 4096)
    kernel = Kernel(Gpu(), runnable, addresses, ExitStack())
    kernel.launch()
    config, parameters = driver.launches[-1]
    attributes = {each.id.name.removeprefix("CU_LAUNCH_ATTRIBUTE_"): each for each in config.attrs}
    return attributes, ctypes.string_at(parameters[0], 128)


@pytest.mark.parametrize(("before", "ordinal", "after"), [(0, None, 0), (2, None, 1), (1, 3, 3)])
def test_the_gpu_that_a_thread_chose_stays_current(monkeypatch, before, ordinal, after):
    driver = FakeDriver(context=before).install(monkeypatch)
    assert (Gpu(ordinal).ordinal, driver.context) == (after, after + 1)


def test_events_are_timed_on_a_driver_before_12_8(monkeypatch):
    FakeDriver(version=12_020).install(monkeypatch)
    FakeLibrary().install(monkeypatch)
    assert Gpu().call("cuEventElapsedTime", 5, 7) == 2


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_parameters_are_read_from_the_binary(arch):
    cubin, _ = launches.build(launches.iterate, ["*fp32", "i32"], 1, arch)
    assert parameter_sizes(cubin, "iterate") == [8, 4, 8, 8]


def test_a_replay_has_the_attributes_of_tritons_launcher(monkeypatch, tiles):
    driver = FakeDriver().install(monkeypatch)
    assert launched(driver, tiles)[0] == {}
    attributes, _ = launched(driver, tiles, launch_pdl=True, num_ctas=2, cluster_dims=None)
    overlap = attributes["PROGRAMMATIC_STREAM_SERIALIZATION"].value
    policy = attributes["CLUSTER_SCHEDULING_POLICY_PREFERENCE"].value
    assert overlap.programmaticStreamSerializationAllowed == 1
    assert policy.clusterSchedulingPolicyPreference.name.endswith("SPREAD")
    assert attributes["CLUSTER_DIMENSION"].value.clusterDim.x == 2


@pytest.mark.parametrize(
    ("cuda", "triton", "rows", "mended"),
    [
        (13_010, "3.7.1", 2048, True),
        (13_010, "3.7.1", 2049, False),
        (13_010, "3.6.0", 32, False),
        (13_020, "3.10.0", 32, False),
    ],
)
def test_a_small_tma_map_is_mended_as_the_launcher_does(
    monkeypatch, tiles, cuda, triton, rows, mended
):
    arguments = [
        dataclasses.replace(each, shape=(rows, 16)) if isinstance(each, Descriptor) else each
        for each in tiles.call.arguments
    ]
    tall = dataclasses.replace(tiles, call=dataclasses.replace(tiles.call, arguments=arguments))
    _, encoded = launched(FakeDriver(cuda).install(monkeypatch), tall, triton_version=triton)
    assert int.from_bytes(encoded[8:16], "little") == 2**64 - 1 - mended * (1 << 21)


@pytest.mark.parametrize("chosen", ["MIG-5c89852c-d268-c3f3-1b07-005d5ae1dc3f", "GPU-8932f", "1,0"])
def test_auto_takes_whatever_gpu_the_driver_shows(monkeypatch, chosen):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    monkeypatch.setattr(environment, "find_spec", lambda name: name != "torch")
    FakeLibrary([MIG]).install(monkeypatch)
    found, error = environment.describe("head", None, "auto", "sm_90")
    assert (found.device, found.gpu, found.driver, error) == ("cuda", MIG, "580.1", None)


@pytest.mark.parametrize(
    ("library", "why"),
    [
        (FakeLibrary(status=100), "knows no GPU by CUDA_VISIBLE_DEVICES=GPU-89"),
        (FakeLibrary(status=803), "answers CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        (FakeLibrary(version=11_080), "CUDA 11.8, and passblame needs driver 525 (CUDA 12.0)"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_never_passed_over_in_silence(monkeypatch, library, why):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-89")
    library.install(monkeypatch)
    found, error = environment.describe("head", None, "auto", "sm_90")
    assert (found.device, error) == ("cpu", None) and why in found.notes[0]
    assert why in environment.describe("head", None, "cuda", "sm_90")[1]
    assert why in str(list(_check_gpus(Config(), by_workflow=True)))


def test_a_machine_with_no_gpu_gets_no_note(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(cards, "CONTROL_FILES", ())
    FakeLibrary(status=100).install(monkeypatch)
    assert environment.describe("head", None, "auto", "sm_90")[0].notes == ()


@pytest.mark.parametrize(
    ("arch", "gigabytes"),
    [("sm_80", 2039), ("sm_86", 600), ("sm_89", 864), ("sm_90", 3352), ("sm_120", 1792)],
)
def test_the_stand_in_has_each_gpus_own_bandwidth(arch, gigabytes):
    about = StandInDriver(arch, None).utils.get_device_properties(0)
    assert round(about["mem_clock_rate"] * about["mem_bus_width"] * 2 / 8e6) == gigabytes


@pytest.mark.gpu
def test_the_real_driver_agrees(tiles):
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = cards.visible()
    assert f"{found.cards[0].name}, {found.driver}" in subprocess.check_output(query, text=True)
    gpu = Gpu()
    module = gpu.call("cuModuleLoadData", tiles.cubin)
    function = gpu.call("cuModuleGetFunction", module, b"double_tile")
    for at, size in enumerate(parameter_sizes(tiles.cubin, "double_tile")):
        assert gpu.call("cuFuncGetParamInfo", function, at)[1] == size
    events = [gpu.call("cuEventCreate", 0) for _ in range(2)]
    for event in events:
        gpu.call("cuEventRecord", event, gpu.stream)
    gpu.wait(10)
    elapsed, gpu.driver_version = gpu.call("cuEventElapsedTime", *events), 12_020
    assert gpu.call("cuEventElapsedTime", *events) == pytest.approx(elapsed)
