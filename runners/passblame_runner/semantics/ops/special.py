"""Mathematical functions by their C names, for the `math` dialect and for libdevice."""

import math
import statistics
from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from passblame_runner.semantics import bounds
from passblame_runner.semantics.formats import Array

Function = Callable[..., Array]


def unbounded(errors: bounds.Errors) -> Array | None:
    error = bounds.total(*errors)
    return None if error is None else bounds.anything(error > 0)


def _in_double(function: Function) -> Function:
    return lambda *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[-1].dtype)


def _one_by_one(function: Callable[..., float], at_poles: float = math.nan) -> Function:
    def safely(*xs: float) -> float:
        try:
            return function(*xs)
        except OverflowError:
            return math.inf
        except ValueError:
            return at_poles

    each = np.frompyfunc(safely, 2 if function is math.remainder else 1, 1)
    return lambda *xs: each(*xs).astype(xs[0].dtype)


_exact_erf = _one_by_one(math.erf)
_erfc = _one_by_one(math.erfc)
_ERF_END, _ERF_PIECES = 4.0, 1 << 13


@cache
def _erf_table() -> tuple[Array, Array]:
    x = np.linspace(1e-30, _ERF_END, _ERF_PIECES + 1)
    ratio = _exact_erf(x) / x
    return ratio.astype(np.float32), np.append(np.diff(ratio), 0).astype(np.float32)


def _erf(x: Array) -> Array:
    """GELU makes this common, so float32 interpolates erf(x)/x, to about two last places."""
    if x.dtype == np.float64:
        return _exact_erf(x)
    ratio, slope = _erf_table()
    x = np.clip(x, -_ERF_END, _ERF_END)
    place = np.abs(x) * np.float32(_ERF_PIECES / _ERF_END)
    whole = np.floor(place)
    piece = whole.astype(np.intp)
    line = ratio.take(piece, mode="clip") + (place - whole) * slope.take(piece, mode="clip")
    return np.clip(x * line, -1, 1)


def _normal_quantile(p: Array) -> Array:
    inner = _one_by_one(statistics.NormalDist().inv_cdf)(p)
    return np.where(p == 0, -np.inf, np.where(p == 1, np.inf, inner))


def _erfinv(y: Array) -> Array:
    # Near zero, 1 - |y| loses the digits that the series keeps.
    series = y * (math.sqrt(math.pi) / 2) * (1 + y * y * math.pi / 12)
    far = np.copysign(_normal_quantile((1 - np.abs(y)) / 2) / math.sqrt(2), y)
    near = np.where(np.abs(y) < 1e-4, series, far)
    refined = near - (_exact_erf(near) - y) * np.exp(near * near) * (math.sqrt(math.pi) / 2)
    return np.where(np.abs(y) < 0.5, refined, far)


def _erfcx(x: Array) -> Array:
    t = 1 / (2 * x * x)
    tail = (1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))) / (
        x * math.sqrt(math.pi)
    )
    return np.asarray(np.where(x > 25, tail, np.exp(x * x) * _erfc(x)))


def _mean_over_half_turn(integrand: Function, x: Array) -> Array:
    """Bessel's integrals are periodic, so the midpoint rule converges very quickly."""
    points = 32 + int(min(np.abs(x[np.isfinite(x)]).max(initial=0), 4096))
    angles = (np.arange(points) + 0.5) * (math.pi / points)
    return np.asarray(reduce(np.add, map(integrand, angles)) / points)


def _bessel_j(order: Array | int, x: Array) -> Array:
    return _mean_over_half_turn(lambda t: np.cos(order * t - x * math.sin(t)), x)


def _bessel_i1(x: Array) -> Array:
    return _mean_over_half_turn(lambda t: np.sinh(x * math.cos(t)) * math.cos(t), x)


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _sinpi(x: Array) -> Array:
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole)) * (1 - 2 * np.abs(np.fmod(whole, 2)))  # type: ignore[no-any-return]


def _logb(x: Array) -> Array:
    ordinary = np.isfinite(x) & (x != 0)
    return np.where(ordinary, np.frexp(x)[1] - 1, np.log2(np.abs(x))).astype(x.dtype)


def _norm(*xs: Array) -> Array:
    return reduce(np.hypot, xs)


_SAME_NAME = (
    "cbrt ceil copysign cos cosh exp exp2 expm1 fabs floor fmod hypot ldexp log log10 log1p log2 "
    "nextafter rint sin sinh sqrt tan trunc"
)
FUNCTIONS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cos", "sin", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cosh", "sinh", "tanh")},
    "cospi": _in_double(lambda x: _sinpi(0.5 - np.abs(np.fmod(x, 2)))),
    "cyl_bessel_i0": _in_double(lambda x: np.where(np.isinf(x), np.inf, np.i0(x))),
    "cyl_bessel_i1": _in_double(_bessel_i1),
    "erf": _erf,
    "erfc": _erfc,
    "erfcinv": _in_double(lambda y: -_normal_quantile(y / 2) / math.sqrt(2)),
    "erfcx": _in_double(_erfcx),
    "erfinv": _in_double(_erfinv),
    "exp10": _in_double(lambda x: np.power(10.0, x)),
    "fdim": lambda a, b: np.maximum(a - b, 0),
    "fdivide": np.divide,
    "fmax": np.fmax,
    "fmin": np.fmin,
    "j0": _in_double(lambda x: _bessel_j(0, x)),
    "j1": _in_double(lambda x: _bessel_j(1, x)),
    "jn": _in_double(_bessel_j),
    "lgamma": _one_by_one(math.lgamma, at_poles=math.inf),
    "logb": _logb,
    "nearbyint": np.rint,
    "norm3d": _norm,
    "norm4d": _norm,
    "normcdf": _in_double(lambda x: _erfc(-x / math.sqrt(2)) / 2),
    "normcdfinv": _in_double(_normal_quantile),
    "pow": np.power,
    "powi": lambda x, n: np.power(x, n, dtype=np.float64).astype(x.dtype),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "remainder": _one_by_one(math.remainder),
    "rhypot": lambda a, b: 1 / np.hypot(a, b),
    "rnorm3d": lambda *xs: 1 / _norm(*xs),
    "rnorm4d": lambda *xs: 1 / _norm(*xs),
    "round": round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "saturate": lambda x: np.fmin(np.fmax(x, 0), 1),
    "scalbn": np.ldexp,
    "sinpi": _in_double(_sinpi),
    "tanh": _in_double(np.tanh),  # GELU's `1 + tanh` magnifies the error of numpy's float32 one
    "tgamma": lambda x: np.where(x == 0, np.copysign(np.inf, x), _one_by_one(math.gamma)(x)),
}
EXACT = {"ceil", "copysign", "fabs", "floor", "logb", "nearbyint", "rint", "round", "trunc"}
_SLOW = "cyl_bessel_i0 erfc erfcinv erfcx erfinv lgamma normcdf normcdfinv remainder tgamma"
COSTS = {
    **dict.fromkeys(_SLOW.split(), 200.0),
    **dict.fromkeys(("cyl_bessel_i1", "j0", "j1", "jn"), 1000.0),
    "erf": 5.0,
    "pow": 6.0,
    "tanh": 4.0,
}
