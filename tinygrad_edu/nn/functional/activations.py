"""The activations that are not already methods of Tensor, and the functional spellings of those that are."""

import math
import warnings
from typing import Any

from tinygrad_edu.backend import Array, composites, xp
from tinygrad_edu.backend.dtypes import ZERO
from tinygrad_edu.graph import OUTPUT, record
from tinygrad_edu.nn.functional.arguments import checked, floats
from tinygrad_edu.ops.operands import scalar, spare
from tinygrad_edu.tensor import Tensor

_CUBIC = 0.044715
_ROOT_2_OVER_PI = math.sqrt(2 / math.pi)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0). Its slope at 0 is 0."""
    return input.relu_() if inplace else checked("relu", input).relu()


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """min(max(x, 0), 6). Its slope at both corners is 0."""
    if inplace:
        return input._update(relu6)
    x = checked("relu6", input).array
    return record("relu6", composites.clip(x, ZERO[x.dtype], x.dtype.type(6)),
                  (input, lambda g, x: g._keep(~((x <= 0) | (x >= 6))), input))  # fmt: skip


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """x where x > 0, and negative_slope · x elsewhere."""
    if inplace:
        return input._update(leaky_relu, negative_slope)
    x = floats("leaky_relu", input).array
    slope = scalar(negative_slope, x.dtype)
    if not 0 < slope < 1:
        return input.where(input > 0, input * negative_slope)
    # Then the value is the larger of x and slope · x, and choosing by size is quicker than by a mask.
    leak = xp.multiply(x, slope)
    return record("leaky_relu", xp.maximum(x, leak, spare(leak)),
                  (input, lambda g, x: g * (x > 0).to(x.dtype).clamp(min=slope), input))  # fmt: skip


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent, which squashes into (-1, 1)."""
    return checked("tanh", input).tanh()


def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-x)), which squashes into (0, 1)."""
    return checked("sigmoid", input).sigmoid()


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x · sigmoid(x), also called swish."""
    if inplace:
        return input._update(silu)
    gate = floats("silu", input).sigmoid()
    return record("silu", xp.multiply(input.array, gate.array),
                  (input, lambda g, x, s: g * (s * (1 + x * (1 - s))), input, gate))  # fmt: skip


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """x · Φ(x), where Φ is the normal distribution function. `approximate="tanh"` is GPT-2's form."""
    x = floats("gelu", input)
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")
    number = x.array.dtype.type
    if approximate == "none":
        odd, density = xp.erf(xp.multiply(x.array, number(math.sqrt(0.5)))), _normal_density
    else:
        cubic = xp.multiply(xp.multiply(x.array, x.array), number(_ROOT_2_OVER_PI * _CUBIC))
        odd, density = xp.tanh(xp.multiply(xp.add(cubic, number(_ROOT_2_OVER_PI)), x.array)), _tanh_density
    out = spare(odd)
    cdf = xp.multiply(xp.add(odd, number(1), out=out), number(0.5), out=out)
    gate = record("normal_cdf", cdf, (x, lambda g, x, cdf: g * density(x, cdf), x, OUTPUT))
    return record("gelu", xp.multiply(x.array, cdf),
                  (x, lambda g, x, cdf: g * (cdf + x * density(x, cdf)), x, gate))  # fmt: skip


def _normal_density(x: Tensor, cdf: Tensor) -> Tensor:
    """Φ′(x) = exp(-x² / 2) / √(2π)."""
    return (x * x * -0.5).exp() * (_ROOT_2_OVER_PI / 2)


def _tanh_density(x: Tensor, cdf: Tensor) -> Tensor:
    """The slope of Φ = (1 + tanh u) / 2 with u = √(2/π) (x + 0.044715 x³), which is 2 Φ (1 - Φ) u′."""
    return cdf * (1 - cdf) * (x * x * (6 * _CUBIC * _ROOT_2_OVER_PI) + 2 * _ROOT_2_OVER_PI)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta · x)) / beta, a smooth ReLU. Where beta · x > threshold, it is x itself."""
    x = floats("softplus", input).array
    z = x if beta == 1 else xp.multiply(x, scalar(beta, x.dtype))
    smooth = log_one_plus_exp(z) if beta == 1 else xp.divide(log_one_plus_exp(z), scalar(beta, x.dtype))
    value = xp.where(xp.greater(z, scalar(threshold, x.dtype)), x, smooth)

    def rule(g: Tensor, x: Tensor) -> Tensor:
        z = x if beta == 1 else x * beta
        return g.where(z > threshold, g * z.sigmoid())

    return record("softplus", value, (input, rule, input))


def log_one_plus_exp(z: Array) -> Array:
    """log(1 + exp(z)) as max(z, 0) + log(1 + exp(-|z|)), which cannot overflow."""
    size = xp.absolute(z)
    out = spare(size)
    return xp.add(xp.log1p(xp.exp(xp.negative(size, out), out), out), xp.maximum(z, ZERO[z.dtype]), out)


def softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """Turn scores into probabilities that sum to 1 along `dim`."""
    return checked("softmax", input).softmax(_class_dim("softmax", input, dim), dtype)


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: Any = None) -> Tensor:
    """The logarithm of softmax, which stays finite where the probabilities round to 0."""
    return checked("log_softmax", input).log_softmax(_class_dim("log_softmax", input, dim), dtype)


def _class_dim(op: str, input: Tensor, dim: int | None) -> int:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"{op} was given no dim, and uses dim={dim}. Pass dim to be sure.", stacklevel=3)
    return dim
