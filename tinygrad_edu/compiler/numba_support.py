"""What the generated Numba loops call. Importing this imports Numba.

The C library's exp, log and tanh take one number at a time, and a loop that calls them is not vectorised.
These float32 versions have no branches, and are accurate to a few units in the last place.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler import Compiler
from numba.extending import intrinsic

from tinygrad_edu.compiler.fusion import MOST_ARRAYS

F = np.float32
ZERO, ONE, HALF, INF, NAN = F(0), F(1), F(0.5), F(np.inf), F(np.nan)
LN2_HIGH, LN2_LOW = F(0.693359375), F(np.log(2) - 0.693359375)  # the first times an exponent is exact
_I32, _I64, _F32 = ir.IntType(32), ir.IntType(64), ir.FloatType()


class _NoAlias(Compiler):  # type: ignore[misc]
    """Tells LLVM that a kernel's arrays do not overlap, which it needs to know to vectorise freely."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


def kernel(function: Callable[..., None], dtypes: list[str], cache: bool) -> Any:
    """Compile `function(count, *pointers)` to machine code. Division by zero gives infinity, as in NumPy."""
    # Loops allocate nothing, and leaving out Numba's runtime for that saves time in compiling.
    pointers = [types.CPointer(numba.from_dtype(np.dtype(name))) for name in dtypes]
    options = {"error_model": "numpy", "cache": cache, "_nrt": False, "pipeline_class": _NoAlias}
    return numba.cfunc(types.void(types.int64, *pointers), **options)(function)


def _instruction(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: build(builder, *args)


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    return builder.call(
        builder.module.declare_intrinsic(name, [kind], ir.FunctionType(kind, [kind] * len(args))), args
    )


_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)


@_intrinsic
def select(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, without a branch."""
    return a(condition, a, a), _instruction(lambda builder, *args: builder.select(*args))


@_intrinsic
def add_in_any_order(typing: Any, total: Any, term: Any) -> Any:
    """An addition that may be regrouped, so that a sum can keep one total for each vector lane."""
    return total(total, total), _instruction(lambda builder, a, b: builder.fadd(a, b, flags=("reassoc",)))


@_intrinsic
def call_kernel(typing: Any, table: Any, start: Any) -> Any:
    """Call the function whose address is at `table[start]`, on the numbers that follow it.

    Every call passes the most arguments that any kernel takes. In C's conventions the spare ones are unseen.
    """

    def build(builder: Any, pointer: Any, first: Any) -> None:
        row = builder.gep(pointer, [first])
        words = [builder.load(builder.gep(row, [_I64(i)])) for i in range(MOST_ARRAYS + 2)]
        function = ir.FunctionType(ir.VoidType(), [_I64] * (MOST_ARRAYS + 1))
        builder.call(builder.inttoptr(words[0], function.as_pointer()), words[1:])

    return types.void(table, types.int64), _instruction(build)


@_intrinsic
def _polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """c[0] + c[1] x + c[2] x² + ..., by Horner's rule."""

    def build(builder: Any, at: Any, numbers: Any) -> Any:
        total = builder.extract_value(numbers, coefficients.count - 1)
        for i in reversed(range(coefficients.count - 1)):
            total = _llvm(builder, "llvm.fmuladd", total, at, builder.extract_value(numbers, i))
        return total

    return x(x, coefficients), _instruction(build)


@_intrinsic
def _two_to(typing: Any, n: Any) -> Any:
    """2ⁿ for a whole n in [-126, 127]. Adding 2²³ puts n + 127 in the low bits, ready to shift up."""

    def build(builder: Any, power: Any) -> Any:
        bits = builder.bitcast(builder.fadd(power, _F32(2**23 + 127)), _I32)
        return builder.bitcast(builder.shl(bits, _I32(23)), _F32)

    return n(n), _instruction(build)


@_intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    """The whole number e that puts x / 2ᵉ in [√½, √2), for a positive, normal x."""

    def build(builder: Any, number: Any) -> Any:
        bits = builder.sub(builder.bitcast(number, _I32), _I32(int(F(0.5**0.5).view(np.int32))))
        return builder.sitofp(builder.ashr(bits, _I32(23)), _F32)

    return x(x), _instruction(build)


_EXP = tuple(F(1 / np.prod(np.arange(1, k + 1))) for k in range(8))  # Taylor's series
_LOG = tuple(F(2 / k) for k in (1, 3, 5, 7, 9))  # log((1 + s) / (1 - s)) = s · this series in s²
# Minimax fits, with a relative error below 3e-8 up to where each function rounds to 1.
_TANH_TO, _ERF_TO = F(9.1), F(4)
_TANH_ABOVE = tuple(map(F, (1, 0.13374475, 0.00348781, 2.0481173e-5, 1.3177508e-8)))
_TANH_BELOW = tuple(map(F, (1, 0.46707788, 0.025847385, 3.2729187e-4, 7.70404e-7)))
_ERF_ABOVE = tuple(map(F, (1.1283791, 0.1935459, 0.053101864, 0.0038833823, 2.845672e-4, 1.9867814e-6)))
_ERF_BELOW = tuple(map(F, (1, 0.50485814, 0.11535035, 0.015207326, 0.0011855813, 3.7420235e-5)))
_LOG2_E, _EXP_FROM, _EXP_TO, _TINY, _BOOST = F(1 / np.log(2)), F(-104), F(89), F(2.0**-100), F(2.0**50)
_FIFTY = F(50)


@_inlined
def _times_two_to(x: Any, n: Any) -> Any:
    half = np.rint(n * HALF)  # in two halves, since 2ⁿ itself may not fit
    return x * _two_to(half) * _two_to(n - half)


@_inlined
def exp(x: Any) -> Any:
    near = select(x < _EXP_FROM, ZERO, select(x > _EXP_TO, _EXP_TO, x))
    n = np.rint(near * _LOG2_E)
    return select(x < _EXP_FROM, ZERO, _times_two_to(_polynomial(near - n * LN2_HIGH - n * LN2_LOW, _EXP), n))


@_inlined
def log(x: Any) -> Any:
    normal = select(x < _TINY, x * _BOOST, x)
    e = _exponent(normal)
    m = _times_two_to(normal, -e)
    e, s = select(x < _TINY, e - _FIFTY, e), (m - ONE) / (m + ONE)
    value = s * _polynomial(s * s, _LOG) + e * LN2_LOW + e * LN2_HIGH
    return select(x > ZERO, select(x < INF, value, INF), select(x == ZERO, -INF, NAN))


@_inlined
def log1p(x: Any) -> Any:
    u = ONE + x  # x / (u - 1) makes up for the rounding of this sum
    return select((u == ONE) | (u == INF), x, log(u) * (x / (u - ONE)))


@_inlined
def _squashed(x: Any, limit: Any, above: Any, below: Any) -> Any:
    """x · above(x²) / below(x²), kept within [-1, 1], and exactly ±1 beyond the limit."""
    y = select(abs(x) > limit, x, x * _polynomial(x * x, above) / _polynomial(x * x, below))
    return select(y > ONE, ONE, select(y < -ONE, -ONE, y))


@_inlined
def tanh(x: Any) -> Any:
    return _squashed(x, _TANH_TO, _TANH_ABOVE, _TANH_BELOW)


@_inlined
def erf(x: Any) -> Any:
    return _squashed(x, _ERF_TO, _ERF_ABOVE, _ERF_BELOW)


@_intrinsic
def larger(typing: Any, a: Any, b: Any) -> Any:
    """The maximum of two floats, and NaN if either is, in the form that LLVM can reduce across lanes."""
    return a(a, a), _instruction(lambda builder, *args: _llvm(builder, "llvm.maximum", *args))


@_intrinsic
def smaller(typing: Any, a: Any, b: Any) -> Any:
    """The minimum, likewise."""
    return a(a, a), _instruction(lambda builder, *args: _llvm(builder, "llvm.minimum", *args))
