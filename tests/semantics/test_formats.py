import math

import numpy as np
import pytest

from passblame_runner.semantics.formats import FORMATS
from passblame_runner.semantics.ops import special

torch = pytest.importorskip("torch")

PEERS = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8E5M2": torch.float8_e5m2,
    "f8E4M3FN": torch.float8_e4m3fn,
    "f8E5M2FNUZ": torch.float8_e5m2fnuz,
    "f8E4M3FNUZ": torch.float8_e4m3fnuz,
}


@pytest.fixture(autouse=True)
def no_float_warnings():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", PEERS)
def test_every_code_decodes_as_in_torch_and_encodes_back(name):
    format = FORMATS[name]
    codes = np.arange(1 << format.bits).astype(format.raw)
    want = torch.from_numpy(codes.view(np.uint8)).view(PEERS[name]).float().numpy()
    np.testing.assert_array_equal(format.decode(codes), want)
    np.testing.assert_array_equal(format.encode(format.decode(codes)), codes)


@pytest.mark.parametrize("name", PEERS)
def test_rounding_agrees_with_torch_at_and_around_every_tie(name):
    format = FORMATS[name]
    exact = format.decode(np.arange(1 << format.bits).astype(format.raw))
    exact = np.sort(exact[np.isfinite(exact)])
    ties = exact[1:] / 2 + exact[:-1] / 2
    values = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2)])
    if format.bits == 16:
        values = np.append(values, np.float32([65519.9, 65520, 3.4e38, np.inf, -np.inf, np.nan]))
    want = torch.from_numpy(values).to(PEERS[name]).float().numpy()
    np.testing.assert_array_equal(format.round(values), want)


@pytest.mark.parametrize(
    ("name", "peer"),
    {
        "erf": torch.erf,
        "erfc": torch.erfc,
        "erfcx": torch.special.erfcx,
        "erfinv": torch.erfinv,
        "erfcinv": lambda x: torch.erfinv(1 - x),
        "normcdf": lambda x: torch.erfc(-x / math.sqrt(2)) / 2,
        "normcdfinv": torch.special.ndtri,
        "lgamma": torch.lgamma,
        "cyl_bessel_i0": torch.special.i0,
        "cyl_bessel_i1": torch.special.i1,
        "j0": torch.special.bessel_j0,
        "j1": torch.special.bessel_j1,
        "cospi": lambda x: torch.cos(math.pi * x),
        "sinpi": lambda x: torch.sin(math.pi * x),
    }.items(),
)
def test_special_functions(name, peer):
    x = np.concatenate([np.linspace(-5, 5, 1001), np.geomspace(1e-6, 30, 200)]).astype(np.float32)
    want = peer(torch.from_numpy(x).double()).float().numpy()
    np.testing.assert_allclose(
        special.FUNCTIONS[name](x), want, rtol=5e-7, atol=1e-6 * ("j" in name) + 1e-13
    )
