"""Values in LLVM's language, with Python's operators. Computing with them appends instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir

BIT, BYTE, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def _arithmetic(instruction: str) -> Callable[[Value, Value | float], Value]:
    return lambda a, b: a.apply("f" * a.is_float + instruction, a.like(b).llvm)


def _comparison(sign: str) -> Callable[[Value, Value | float], Value]:
    def compare(a: Value, b: Value | float) -> Value:
        builder = a.builder
        if not a.is_float:
            return Value(builder, builder.icmp_signed(sign, a.llvm, a.like(b).llvm))
        test = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered  # only != holds for NaN
        return Value(builder, test(sign, a.llvm, a.like(b).llvm))

    return compare


class Value:
    """One number, or a vector of them that the CPU works on at once."""

    def __init__(self, builder: ir.IRBuilder, llvm: ir.Value) -> None:
        self.builder, self.llvm = builder, llvm

    @property
    def is_float(self) -> bool:
        """Whether the numbers are floats, and not integers or bits."""
        return getattr(self.llvm.type, "element", self.llvm.type) in (F32, F64)

    def like(self, number: Value | float) -> Value:
        """A Python number as a value of this type."""
        return number if isinstance(number, Value) else Value(self.builder, self.llvm.type(number))

    def apply(self, instruction: str, *args: Any) -> Value:
        """The result of an instruction whose first operand is this value."""
        return Value(self.builder, getattr(self.builder, instruction)(self.llvm, *args))

    def convert(self, instruction: str, element: ir.Type) -> Value:
        """Each number turned into another type."""
        count = getattr(self.llvm.type, "count", None)
        return self.apply(instruction, ir.VectorType(element, count) if count else element)

    def call(self, name: str, *others: Value | float) -> Value:
        """One of LLVM's own functions of floats, such as `sqrt`."""
        args = [self.llvm, *(self.like(other).llvm for other in others)]
        return Value(
            self.builder, built_in(self.builder, f"{name}.{suffix(args[0].type)}", args[0].type, args)
        )

    __add__, __sub__, __mul__, __truediv__ = map(_arithmetic, ("add", "sub", "mul", "div"))
    __or__, __lshift__, __rshift__ = map(_arithmetic, ("or_", "shl", "ashr"))
    __lt__, __gt__, equals, differs = map(_comparison, ("<", ">", "==", "!="))

    def __neg__(self) -> Value:
        return self.apply("fneg")

    def __abs__(self) -> Value:
        return self.call("fabs")


def select(condition: Value, a: Value | float, b: Value) -> Value:
    """`a if condition else b`, without a branch."""
    return condition.apply("select", b.like(a).llvm, b.llvm)


def suffix(kind: ir.Type) -> str:
    """How a type is spelt in the names of LLVM's functions, as in `v16f32`."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def built_in(builder: ir.IRBuilder, name: str, returns: ir.Type, args: list[ir.Value]) -> ir.Value:
    """Call `llvm.<name>`."""
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.module.declare_intrinsic(f"llvm.{name}", (), signature), args)
