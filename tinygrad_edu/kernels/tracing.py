"""Finds a formula's steps, by running it on miniatures of its arrays."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tinygrad_edu.backend import Array, Shape, routing
from tinygrad_edu.backend.dtypes import NumpyDType

Axes: TypeAlias = frozenset[int]
"""Axes counted from the last, which is 0, since that is how broadcasting lines them up."""

Kernel: TypeAlias = Callable[[tuple[Any, ...]], None]
"""Takes the sizes of a program's axes, and then its arguments. It trusts that the arrays have those sizes."""

REDUCTIONS = ("sum", "max")


class Operand(NamedTuple):
    """An array or a number that a formula is given. In its shape, 2 stands for every size above 1."""

    dtype: NumpyDType
    shape: Shape | None  # None for a number
    stored: Shape  # with 1 for the axes along which it is expanded


class Step(NamedTuple):
    """An `xp` function of earlier steps, or an "array", "number", "constant" or "position" on an axis."""

    name: str
    dtype: str
    varies: Axes  # the axes along which its size is not 1
    along: Axes  # those that it reduces or runs along
    args: tuple[int, ...]
    detail: Any  # the position among the arguments, or the constant

    @property
    def layout(self) -> tuple[str, Axes]:
        """Equal for steps whose values fit the same array."""
        return self.dtype, self.varies


class Program(NamedTuple):
    """What a kernel does, for all sizes. Its arguments are the formula's, and then one for each result."""

    steps: tuple[Step, ...]
    stores: tuple[tuple[int, int], ...]  # which argument gets the value of which step
    axes: int

    @property
    def reduced(self) -> Axes:
        """The axes that some step reduces or runs along."""
        return frozenset().union(*[step.along for step in self.steps])


class Trace(NamedTuple):
    """A program, and how to call it."""

    program: Program
    groups: list[list[int]]  # for each of the program's axes, those of the arrays that it merges
    results: tuple[Array, ...]  # in miniature
    is_tuple: bool  # whether the formula returns them as one


def unfusable(what: str) -> NotImplementedError:
    """The error for someone who has changed a formula."""
    return NotImplementedError(f"A kernel cannot use {what}. Take @fused or @fused_rule off the formula.")


class _Tracer:
    """A `routing.Recorder`. It knows arrays by identity, and keeps them alive so that identities last."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._holds: dict[int, tuple[Array, int]] = {}

    def note(
        self,
        array: Array,
        name: str,
        args: tuple[int, ...] = (),
        detail: Any = None,
        along: Axes = frozenset(),
    ) -> Array:
        varies = frozenset(axis for axis, size in enumerate(reversed(array.shape)) if size > 1)
        self._holds[id(array)] = array, len(self.steps)
        self.steps.append(Step(name, array.dtype.name, varies, along, args, detail))
        return array

    def step_of(self, array: Array) -> int:
        if isinstance(array, np.generic) and not np.isnan(array):  # NaN would have come from a miniature
            array = self.note(np.asarray(array), "constant", detail=array.item())
        if id(array) not in self._holds:
            raise unfusable("a value that it computed without `xp`")
        return self._holds[id(array)][1]

    def __call__(self, name: str, args: tuple[Any, ...], out: Array) -> Array:
        inputs = tuple(self.step_of(arg) for arg in args if isinstance(arg, routing.HOST_TYPES))
        result = np.asarray(routing.run(name, args, out))
        if name == "arange" or (name == "reshape" and self.steps[inputs[0]].name == "position"):
            return self.note(result, "position")
        if name not in (*REDUCTIONS, "cumsum"):
            return self.note(result, name, inputs)
        if name in REDUCTIONS and not args[2]:
            raise unfusable(f"a {name} that drops its axes")
        along = {result.ndim - 1 - axis for axis in ([args[1]] if name == "cumsum" else args[1])}
        return self.note(result, name, inputs, along=self.steps[inputs[0]].varies & along)


@functools.lru_cache(maxsize=1024)
def trace(formula: Callable[..., Any], *given: Any) -> Trace:
    """Run `formula` on these operands and settings."""
    tracer, args = _Tracer(), list(given)
    for i, arg in enumerate(given):
        if isinstance(arg, Operand):
            kind = "number" if arg.shape is None else "array"
            miniature = np.full(arg.stored, np.nan if arg.dtype.kind == "f" else 0, arg.dtype)
            args[i] = tracer.note(miniature, kind, detail=i)
            if arg.shape and arg.shape != arg.stored:
                args[i] = tracer.note(np.broadcast_to(args[i], arg.shape), "copy", (tracer.step_of(args[i]),))
    before = {i: tracer.step_of(args[i]) for i, arg in enumerate(given) if isinstance(arg, Operand)}
    with routing.recording(tracer):
        returned = formula(*args)
    results = returned if isinstance(returned, tuple) else (returned,)
    stores = [(i, now) for i, step in before.items() if (now := tracer.step_of(args[i])) != step]
    stores += enumerate(map(tracer.step_of, results), len(args))
    if any(tracer.steps[i].dtype not in ("float32", "bool") for _, i in stores):
        raise unfusable("results other than float32 and bool")
    groups = _merged_axes(tracer.steps)

    def merged(axes: Axes) -> Axes:
        return frozenset(i for i, group in enumerate(groups) if group[0] in axes)

    steps = tuple(
        step._replace(varies=merged(step.varies), along=merged(step.along)) for step in tracer.steps
    )
    return Trace(Program(steps, tuple(stores), len(groups)), groups, results, results is returned)


def _merged_axes(steps: list[Step]) -> list[list[int]]:
    """Neighbouring axes that every step treats alike are one long axis in memory."""
    axes = sorted({axis for step in steps for axis in step.varies})
    return [
        [*run] for _, run in itertools.groupby(axes, lambda a: [(a in s.varies, a in s.along) for s in steps])
    ]
