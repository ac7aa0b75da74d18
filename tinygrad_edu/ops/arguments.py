"""Reads the forms in which PyTorch accepts dims and sizes."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from tinygrad_edu.backend import Shape

Dims: TypeAlias = int | Sequence[int] | None
F = TypeVar("F", bound=Callable[..., Any])


def axis(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A 0-d tensor accepts 0 and -1."""
    count = ndim or 1
    if not -count <= dim < count:
        raise IndexError(
            f"Dimension out of range (expected one from {-count} to {count - 1}, but got {dim})."
        )
    return operator.index(dim) % count


def axes(dim: Dims, ndim: int) -> Shape:
    """The sorted axes that `dim` names. None, or none at all, means every axis."""
    if type(dim) is int:
        first = axis(dim, ndim)
        return (first,) if ndim else ()
    named = [] if dim is None else sorted(axis(d, ndim) for d in sizes((dim,)))
    if len(set(named)) != len(named):
        raise RuntimeError(f"A dimension appears more than once in dim={dim}.")
    return tuple(named if named and ndim else range(ndim))


def sizes(given: Sequence[Any]) -> Shape:
    """Integers that were passed either one by one or as one sequence."""
    if len(given) == 1 and (isinstance(given[0], Sequence) or getattr(given[0], "ndim", 0) > 0):
        given = given[0]
    return tuple(map(operator.index, given))


def numpy_spelling(op: F) -> F:
    """Let an op take `axis=` and `keepdims=` for `dim=` and `keepdim=`, and its tensor as `input=`."""

    @functools.wraps(op)
    def call(*args: Any, **options: Any) -> Any:
        if options:
            if options.get("out", False) is None:  # np.sum(t) calls t.sum(out=None), and wants NumPy's answer
                return args[0].__array_wrap__(getattr(np.asarray(args[0]), op.__name__)(*args[1:], **options))
            if not args and "input" in options:
                args = (options.pop("input"),)
            for theirs, ours in (("axis", "dim"), ("keepdims", "keepdim")):
                if theirs in options and ours not in options:
                    options[ours] = options.pop(theirs)
        return op(*args, **options)

    return cast(F, call)
