"""Writes a program as loops, which take a vector of elements at a time.

The outer loops run along the axes that are not reduced: for softmax, over the rows. Inside them, each
reduction has a loop along the row, and a last one stores the results. These loops compute what they need
afresh, since the row is still in the cache and arithmetic costs less than memory.
"""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from tinygrad_edu.kernels import elementary
from tinygrad_edu.kernels.tracing import REDUCTIONS, Axes, Program, Step, unfusable
from tinygrad_edu.kernels.values import BIT, BYTE, F32, F64, I64, Value, select
from tinygrad_edu.kernels.vectors import Function, Span

_IN_MEMORY = {"float32": F32, "int64": I64, "bool": BYTE, "uint8": BYTE}
_IN_LANES = _IN_MEMORY | {"bool": BIT, "uint8": F32}  # formulas only compare bytes, which floats hold exactly
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv,
    "negative": operator.neg, "absolute": abs, "sqrt": lambda x: x.call("sqrt"),
    "copy": lambda x: x, "cumsum": lambda x: x,  # along an axis of size 1; for longer ones, see `_running`
    "maximum": lambda a, b: select(a.differs(a), a, select(a > b, a, b)),  # NaN if either is
    "equal": Value.equals, "not_equal": Value.differs, "greater": operator.gt, "bitwise_or": operator.or_,
    "where": select, "keep": lambda x, mask: select(mask, x, x.like(0)),
    "astype": lambda mask: mask.convert("uitofp", F32),
    **{name: getattr(elementary, name) for name in ("exp", "log", "log1p", "tanh", "erf")},
}  # fmt: skip


class Lanes(NamedTuple):
    """The axis along which a vector lies, and how many numbers it holds."""

    axis: int
    width: int


def lanes_for(program: Program, sizes: list[int], register: int) -> Lanes:
    """The vectors that suit these sizes, on a CPU whose registers hold so many floats."""
    if program.reduced == {0} and len(sizes) > 1 and sizes[0] < 0.75 * register < sizes[1]:
        return Lanes(1, register)  # short rows would leave most lanes empty, so each lane takes a row
    # Long vectors keep more of the CPU busy, and take more of each row on the way down the columns.
    return Lanes(0, 4 * register if sizes and sizes[0] >= 16 * register else register)


def write(program: Program, lanes: Lanes) -> str:
    """The program's text in LLVM's language."""
    writer = _Writer(program, lanes)
    rows = frozenset(range(program.axes)) - program.reduced
    writer.fold(rows, _Place({}, None, {}, {}), writer.function.constant(0, BIT), writer.row)
    return writer.function.finish()


class _Place(NamedTuple):
    """Where the loops have got to, and what has been computed there."""

    at: dict[int, ir.Value]  # the position along each axis
    live: Value | None  # at the end of the vectors' axis: the lanes that are still within it
    known: dict[int, Value]  # by the number of the step
    parked: dict[int, int]  # the steps that wait in a result's array, and which argument that is


_Body: TypeAlias = Callable[[_Place, Value], Value]
"""Appends the inside of a loop. It is handed a running total, and returns the next."""


class _Writer:
    def __init__(self, program: Program, lanes: Lanes) -> None:
        self.program, self.steps, self.lanes = program, program.steps, lanes
        self.function = Function(program.axes, lanes.width)
        given = [step.detail for step in self.steps if step.name == "array"]
        self.results = {argument: number for argument, number in program.stores if argument not in given}
        self.data = {argument: self.function.argument(argument) for argument in (*given, *self.results)}
        self.numbers = {
            s.detail: self.function.argument(s.detail, F32) for s in self.steps if s.name == "number"
        }

    def row(self, place: _Place, unused: Value) -> Value:
        """All that happens at one position of the outer loops."""
        reduced, stores = self.program.reduced, self.program.stores
        for number, step in enumerate(self.steps):
            if not step.varies & reduced:
                self._value(number, place)
        self._store([store for store in stores if store[1] in place.known], place)
        if along_row := [store for store in stores if store[1] not in place.known]:

            def finish(inner: _Place, total: Value) -> Value:
                total = self._running(inner, total)
                self._store(along_row, inner)
                return total

            self.fold(reduced, place, self.function.constant(0, F64), finish)
        return unused

    def _running(self, place: _Place, total: Value) -> Value:
        """If the program has a `cumsum`, take its terms at this place into the total."""
        function, lanes = self.function, range(self.lanes.width)
        for number, step in enumerate(self.steps):
            if step.name == "cumsum":
                terms = self._value(step.args[0], place).convert("fpext", F64)
                across_lanes = self.lanes.axis in step.along
                for distance in self._distances() if across_lanes else ():  # then each has all to its left
                    left = [lane - distance if lane >= distance else None for lane in lanes]
                    terms += function.shuffled(terms, left)
                total += terms
                place.known[number] = total.convert("fptrunc", F32)
                total = function.shuffled(total, [lanes[-1]] * len(lanes)) if across_lanes else total
        return total

    def _distances(self) -> list[int]:
        """1, 2, 4, ...: by these steps a number reaches every lane."""
        return [2**k for k in range(self.lanes.width.bit_length() - 1)]

    def _value(self, number: int, place: _Place) -> Value:
        if number not in place.known:
            place.known[number] = self._compute(number, place)
        return place.known[number]

    def _compute(self, number: int, place: _Place) -> Value:
        step, function = self.steps[number], self.function
        if step.name == "constant":
            return function.constant(step.detail, _IN_LANES[step.dtype])
        if step.name == "number":
            return function.spread(self.numbers[step.detail])
        if step.name == "position":
            first = function.spread(place.at[min(step.varies)] if step.varies else I64(0))
            return first + function.counting(I64) if self.lanes.axis in step.varies else first
        if step.name == "array" or number in place.parked:
            value = function.load(self._span(place.parked.get(number, step.detail), step, place))
            if step.dtype == "uint8":
                return value.convert("uitofp", F32)
            return value.differs(0) if step.dtype == "bool" else value
        if step.name in REDUCTIONS:
            return self._reduce(step, place)
        if step.name not in _FUNCTIONS:
            raise unfusable(f"xp.{step.name}")
        return _FUNCTIONS[step.name](*[self._value(arg, place) for arg in step.args])

    def _reduce(self, step: Step, place: _Place) -> Value:
        """Each lane keeps a total of its own. Sums run in float64, so that long ones lose no digits."""
        adds, along, (source,) = step.name == "sum", step.along, step.args
        combine, across_lanes = _FUNCTIONS["add" if adds else "maximum"], self.lanes.axis in along
        parking = self._parking(source, place)

        def take_in(inner: _Place, total: Value) -> Value:
            self._store(parking, inner)
            term = self._value(source, inner)
            combined = combine(term.convert("fpext", F64) if adds else term, total)
            return select(inner.live, combined, total) if across_lanes and inner.live else combined

        start = self.function.constant(0, F64) if adds else self.function.constant(-math.inf, F32)
        total = self.fold(along, place, start, take_in)
        place.parked.update({number: argument for argument, number in parking})
        for distance in self._distances()[::-1] if across_lanes else ():  # then each lane has the whole
            partners = [lane ^ distance for lane in range(self.lanes.width)]
            total = combine(total, self.function.shuffled(total, partners))
        return total.convert("fptrunc", F32) if adds else total

    def _parking(self, number: int, place: _Place) -> list[tuple[int, int]]:
        """An exponential costs too much to compute twice, so it waits where a result will go."""
        step = self.steps[number]
        if step.name != "exp" or place.parked or not step.varies & self.program.reduced:
            return []
        alike = [i for i, held in self.results.items() if self.steps[held].layout == step.layout]
        return [(i, number) for i in alike[:1]]

    def _store(self, stores: list[tuple[int, int]], place: _Place) -> None:
        values = [self._value(number, place) for _, number in stores]  # all loads come first
        for (argument, number), value in zip(stores, values):
            stored = value if value.is_float else value.convert("zext", BYTE)
            self.function.store(self._span(argument, self.steps[number], place), stored)

    def _span(self, argument: int, step: Step, place: _Place) -> Span:
        """The elements at this place of a contiguous array that has the step's shape."""
        builder, sizes, element = self.function.builder, self.function.sizes, _IN_MEMORY[step.dtype]
        offset = I64(0)
        for axis in sorted(step.varies, reverse=True):
            offset = builder.add(builder.mul(offset, sizes[axis]), place.at[axis])
        start = builder.gep(self.data[argument], [offset], source_etype=element)
        if self.lanes.axis not in step.varies:
            return Span(start, element, 0, None)
        return Span(start, element, 1 if self.lanes.axis == min(step.varies) else sizes[0], place.live)

    def fold(self, axes: Axes, place: _Place, total: Value, body: _Body) -> Value:
        """Loops along these axes, around `body`."""
        if not axes:
            return body(place, total)
        axis, function, width = max(axes), self.function, self.lanes.width
        size = function.sizes[axis]

        def turn(i: ir.Value, total: Value, live: Value | None = place.live) -> Value:
            inner = _Place({**place.at, axis: i}, live, dict(place.known), dict(place.parked))
            return self.fold(axes - {axis}, inner, total, body)

        if axis != self.lanes.axis:
            return function.count(I64(0), size, 1, total, turn)
        whole = function.builder.and_(size, I64(-width))  # the part that fills whole vectors
        total = function.count(I64(0), whole, width, total, turn)
        live = function.first_lanes(function.builder.sub(size, whole))
        return function.count(whole, size, width, total, lambda i, total: turn(i, total, live))
