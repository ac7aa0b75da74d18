"""Runs a formula of several `xp` calls as one piece of machine code. A reader may ignore `@fused`.

NumPy makes a call and a pass through memory for each step of a formula. Where llvmlite is installed, one
kernel does it all for contiguous float32 arrays on the CPU. Anywhere else the formula runs as it is written.
`tracing` finds a formula's steps, `loops` writes them in LLVM's language, and `machine` compiles that.
"""

import functools
import os
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any, TypeVar, cast

import numpy as np

from tinygrad_edu.backend.routing import is_direct
from tinygrad_edu.kernels.launching import Launcher, launcher

F = TypeVar("F", bound=Callable[..., Any])
_SETTINGS = frozenset((tuple, bool, int, str, type(None)))

enabled = os.environ.get("TINYGRAD_EDU_KERNELS") != "0" and find_spec("llvmlite") is not None


def fused(formula: F) -> F:
    """Run `formula` as a kernel where that is possible.

    It takes arrays that broadcast, NumPy scalars and settings, and returns one array or a tuple of them.
    It computes through `xp` alone, with the functions in `loops.py`, and reduces along one set of axes.
    One kernel serves all sizes, so a number that comes from a shape must be an argument too.
    """

    @functools.wraps(formula)
    def call(*args: Any) -> Any:
        kernel = kernel_for(formula, args)
        return kernel(args) if kernel else formula(*args)

    return cast(F, call)


def kernel_for(formula: Callable[..., Any], args: Sequence[Any]) -> Launcher | None:
    """What computes `formula(*args)`, if a kernel can.

    That never depends on earlier calls, so a program rounds alike each time that it runs or resumes.
    """
    if not (enabled and is_direct(args[0])):
        return None
    kinds: list[Any] = [formula]
    for arg in args:
        kind = type(arg)
        if kind is np.ndarray:
            kinds.append((arg.shape, arg.dtype, arg.strides))
        else:
            kinds.append((arg,) if kind in _SETTINGS else kind)
    return launcher(*kinds)
