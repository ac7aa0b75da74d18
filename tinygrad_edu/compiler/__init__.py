"""Traces a training step at the level of arrays, simplifies it, and runs it as one program.

`tracing` and `recorder` write the step down as the ops of `ir`; `passes` shortens them; `lowering` and
`fusion` group them into loops; the `emit_` files print NumPy, Numba or CUDA; `survey`, `assumptions` and
`guards` say when to trace again.
"""

import importlib.util
from collections.abc import Callable
from typing import Literal, ParamSpec, TypeVar, overload

from tinygrad_edu.compiler.compiled import Compiled, CompileWarning

__all__ = ["CompileWarning", "Compiled", "compile"]

P = ParamSpec("P")
R = TypeVar("R")
Emitter = Literal["numpy", "numba"] | None


@overload
def compile(fn: Callable[P, R], *, emitter: Emitter = None) -> Compiled[P, R]: ...
@overload
def compile(*, emitter: Emitter = None) -> Callable[[Callable[P, R]], Compiled[P, R]]: ...
def compile(fn: Callable[P, R] | None = None, *, emitter: Emitter = None) -> object:
    """A faster `fn` with the same results. Give it a whole training step, with `backward()` and the update.

    The first two calls run `fn` and trace it. Later calls replay the trace, so other Python in `fn` does not
    run. `print(step.source)` shows the program. What cannot be replayed runs eagerly, with a warning.

    Loops are fused with Numba where it is installed, and as CUDA kernels on a GPU. `emitter="numpy"` runs
    plain array calls, and `emitter="numba"` insists on Numba.
    """
    if emitter not in (None, "numpy", "numba"):
        raise ValueError(f"emitter must be 'numpy', 'numba' or None, not {emitter!r}.")
    if emitter == "numba" and importlib.util.find_spec("numba") is None:
        raise ImportError(
            "emitter='numba' needs Numba. In your copy of tinygrad_edu, run pip install '.[fast]'."
        )
    if fn is None:
        return lambda function: compile(function, emitter=emitter)
    if not callable(fn):
        raise TypeError(
            f"compile takes a function, not a {type(fn).__name__}. Write compile(step), with no call."
        )
    return Compiled(fn, fused=emitter != "numpy")
