"""Short combinations of `xp` functions that NumPy can do in one pass. The GPU and a trace get the parts."""

import numpy as np

from tinygrad_edu.backend import Array, Shape, cpu, xp
from tinygrad_edu.backend.cpu_reductions import LONGEST_DOT, around
from tinygrad_edu.backend.routing import is_direct


def surely_within(x: Array, low: int, high: int) -> bool:
    """Whether low <= each < high, if that can be seen at once. The GPU's and a trace's values come later."""
    return is_direct(x) and cpu.within(x, low, high)


def clip(x: Array, low: Array, high: Array) -> Array:
    """min(max(x, low), high), for scalar limits."""
    return x.clip(low, high) if is_direct(x) else xp.minimum(xp.maximum(x, low), high)


def take_flat(x: Array, at: Array) -> Array:
    """The elements at these positions of the flattened x."""
    return x.take(at) if is_direct(x) else xp.take(xp.reshape(x, (-1,)), at)


def sum_of_products(a: Array, b: Array, axes: Shape, keepdims: bool) -> Array:
    """The sum of a · b along `axes`, for arrays of one shape."""
    plain = is_direct(a) and a.dtype.char in "fd" and a.flags.c_contiguous and b.flags.c_contiguous
    if plain and (sizes := around(a.shape, axes, keepdims)) and sizes[1] <= LONGEST_DOT:
        before, along, after, shape = sizes
        if after == 1 and (along >= 64 or before <= 64):
            rows = a.reshape(before, along), b.reshape(before, along)
            return cpu.QUIET.copy().run(lambda: np.vecdot(*rows)).reshape(shape)
        # Once the products would not stay in the cache. Its one running total suits short sums only.
        if before == 1 and a.size >= 2**17 and along <= 1024:
            return np.einsum("ij,ij->j", a.reshape(along, after), b.reshape(along, after)).reshape(shape)
    return xp.sum(xp.multiply(a, b), axes, keepdims)
