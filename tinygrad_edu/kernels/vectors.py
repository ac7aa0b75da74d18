"""The makings of a kernel in LLVM's language: counted loops, and vectors that are loaded and stored."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir

from tinygrad_edu.kernels.values import BIT, BYTE, I32, I64, Value, built_in, suffix

_POINTER = ir.PointerType()


class Span(NamedTuple):
    """Where in memory a vector's numbers are."""

    start: ir.Value
    element: ir.Type
    stride: ir.Value | int  # from one lane's number to the next, in elements
    live: Value | None  # the lanes that lie within the array, unless all do


class Function:
    """`kernel(arguments)`, which takes a Python tuple. The first item is an array of the axes' sizes."""

    def __init__(self, axes: int, lanes: int) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [_POINTER]), "kernel")
        self.builder, self.lanes = ir.IRBuilder(function.append_basic_block()), lanes
        sizes = self.argument(-1, _POINTER)
        self.sizes = [self._read(sizes, 8 * axis, I64) for axis in range(axes)]

    def finish(self) -> str:
        """The function's text."""
        self.builder.ret_void()
        return str(self.builder.module)

    def argument(self, position: int, kind: ir.Type = _POINTER) -> ir.Value:
        """The address of an array's first element, or the value of a NumPy scalar.

        In NumPy's C API, both come right after the header that every object has.
        """
        item = self._read(self.builder.function.args[0], tuple.__basicsize__ + 8 * (position + 1), _POINTER)
        return self._read(item, object.__basicsize__, kind)

    def _read(self, start: ir.Value, offset: int, kind: ir.Type) -> ir.Value:
        return self.builder.load(self.builder.gep(start, [I64(offset)], source_etype=BYTE), typ=kind)

    def constant(self, numbers: float | list[int], element: ir.Type) -> Value:
        """A vector with one number in every lane, or a number for each."""
        return Value(self.builder, ir.VectorType(element, self.lanes)(numbers))

    def spread(self, number: ir.Value) -> Value:
        """A vector with this number in every lane."""
        first = self.builder.insert_element(ir.VectorType(number.type, self.lanes)(None), number, I32(0))
        return self.shuffled(Value(self.builder, first), [0] * self.lanes)

    def counting(self, element: ir.Type) -> Value:
        """0, 1, 2, ... across the lanes."""
        return self.constant([*range(self.lanes)], element)

    def shuffled(self, vector: Value, lanes: Sequence[int | None]) -> Value:
        """The vector's numbers from these lanes, and 0 for None."""
        picks = self.constant([self.lanes if lane is None else lane for lane in lanes], I32)
        return vector.apply("shuffle_vector", vector.llvm.type(None), picks.llvm)

    def count(
        self, start: ir.Value, stop: ir.Value, by: int, total: Value, turn: Callable[[ir.Value, Value], Value]
    ) -> Value:
        """`for i in range(start, stop, by): total = turn(i, total)`."""
        builder, before = self.builder, self.builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        i, carried = builder.phi(I64), builder.phi(total.llvm.type)
        builder.cbranch(builder.icmp_signed("<", i, stop), inside, after)
        builder.position_at_end(inside)
        following = turn(i, Value(builder, carried)).llvm
        for phi, first, then in ((i, start, builder.add(i, I64(by))), (carried, total.llvm, following)):
            phi.add_incoming(first, before)
            phi.add_incoming(then, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        return Value(builder, carried)

    def first_lanes(self, count: ir.Value) -> Value:
        """A mask of this many lanes."""
        return self.counting(I32) < self.spread(self.builder.trunc(count, I32))

    def load(self, span: Span) -> Value:
        """The numbers in a span, with 0 in the lanes that are not live."""
        builder, kind = self.builder, ir.VectorType(span.element, self.lanes)
        if span.stride == 0:
            return self.spread(builder.load(span.start, typ=span.element, align=1))
        if span.stride == 1 and span.live is None:
            return Value(builder, builder.load(span.start, typ=kind, align=1))
        name, where = self._masked(span, "load", "gather")
        return Value(builder, built_in(builder, name, kind, [*where, kind(None)]))

    def store(self, span: Span, vector: Value) -> None:
        """Write the live lanes to a span."""
        if span.stride == 0:
            self.builder.store(vector.apply("extract_element", I32(0)).llvm, span.start, align=1)
        elif span.stride == 1 and span.live is None:
            self.builder.store(vector.llvm, span.start, align=1)
        else:
            name, where = self._masked(span, "store", "scatter")
            built_in(self.builder, name, ir.VoidType(), [vector.llvm, *where])

    def _masked(self, span: Span, adjacent: str, apart: str) -> tuple[str, list[ir.Value]]:
        """The name of LLVM's function for this span, and its arguments: address, alignment and mask."""
        kind, live = suffix(ir.VectorType(span.element, self.lanes)), span.live or self.constant(1, BIT)
        if span.stride == 1:
            return f"masked.{adjacent}.{kind}.p0", [span.start, I32(1), live.llvm]
        offsets = self.counting(I32) * self.spread(self.builder.trunc(span.stride, I32))
        places = self.builder.gep(self.spread(span.start).llvm, [offsets.llvm], source_etype=span.element)
        return f"masked.{apart}.{kind}.v{self.lanes}p0", [places, I32(1), live.llvm]
