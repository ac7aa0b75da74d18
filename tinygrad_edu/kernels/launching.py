"""Decides whether a kernel can take some arguments, and fits the kernel to their sizes."""

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinygrad_edu.backend import Array, Shape
from tinygrad_edu.backend.dtypes import NumpyDType
from tinygrad_edu.kernels.tracing import Kernel, Operand, trace

Launcher: TypeAlias = Callable[[Sequence[Any]], Any]
"""Takes a formula's arguments, and returns its results."""

_FLOAT32 = np.dtype(np.float32)
_DTYPES = (_FLOAT32, np.dtype(np.int64), np.dtype(np.uint8), np.dtype(bool))


@functools.cache
def _machine() -> ModuleType | None:
    """The compiler, unless llvmlite is old or broken, or the system forbids generated code."""
    try:
        from tinygrad_edu.kernels import machine
    except (ImportError, OSError, RuntimeError):
        return None
    return machine


@functools.lru_cache(maxsize=1024)
def launcher(formula: Callable[..., Any], *kinds: Any) -> Launcher | None:
    """`kinds` has (shape, dtype, strides) for an array, (value,) for a setting, and else the type."""
    given: list[Any] = []
    shapes = []
    for kind in kinds:
        match kind:
            case (shape, dtype, strides) if dtype in _DTYPES and _is_dense(shape, strides, dtype.itemsize):
                small = tuple(min(n, 2) for n in shape)
                stored = tuple(n if step else 1 for n, step in zip(small, strides))
                given.append(Operand(dtype, small, stored))
                shapes.append(shape)
            case (setting,):
                given.append(setting)
            case np.float32:
                given.append(Operand(_FLOAT32, None, ()))
            case _:
                return None
    if given[0].dtype != _FLOAT32 or not shapes[0] or not (machine := _machine()):
        return None
    try:
        whole = np.broadcast_shapes(*shapes)
    except (ValueError, RuntimeError):  # they do not broadcast, or have over 32 dimensions
        return None
    program, groups, results, is_tuple = trace(formula, *given)
    sizes = [math.prod(whole[-1 - axis] for axis in group) for group in groups]
    made = [(tuple(whole[i] if r.shape[i] > 1 else 1 for i in range(-r.ndim, 0)), r.dtype) for r in results]
    return _allocating(machine.kernel(program, sizes), np.array(sizes, np.int64), made, is_tuple)


def _is_dense(shape: Shape, strides: Shape, step: int) -> bool:
    """Whether an array has elements, and is contiguous but for the axes along which it is expanded."""
    for size, stride in zip(shape[::-1], strides[::-1]):
        if size > 1 and stride:
            if stride != step:
                return False
            step *= size
    return 0 not in shape


def _allocating(
    kernel: Kernel, sizes: Array, made: list[tuple[Shape, NumpyDType]], is_tuple: bool
) -> Launcher:
    """Give the kernel new arrays of these shapes and dtypes for its results."""
    shapes, dtypes = zip(*made)

    def one(args: Sequence[Any]) -> Array:
        result = np.empty(shapes[0], dtypes[0])
        kernel((sizes, *args, result))
        return result

    def several(args: Sequence[Any]) -> tuple[Array, ...]:
        results = tuple(map(np.empty, shapes, dtypes))
        kernel((sizes, *args, *results))
        return results

    return several if is_tuple else one
