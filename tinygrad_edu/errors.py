"""The errors that are ours."""

from collections.abc import Sequence
from typing import NoReturn


class ShapeError(RuntimeError, ValueError):
    """Shapes that do not fit an op. PyTorch raises RuntimeError for these and NumPy ValueError."""


class OutOfRangeError(IndexError, RuntimeError):
    """A label, index or probability outside its range. PyTorch raises one or the other, by the op."""


def mismatch(op: str, shapes: Sequence[Sequence[int]], advice: str) -> ShapeError:
    """Build the error for `op` given operands of these shapes."""
    listed = " and ".join(str(tuple(shape)) for shape in shapes)
    return ShapeError(f"{op}: the shapes {listed} do not fit together. {advice}")


def unsupported(owner: str, name: str) -> NoReturn:
    """Raise the AttributeError for a name that we lack."""
    raise AttributeError(
        f"{owner} has no attribute {name!r}. The table of PyTorch names that tinygrad_edu supports "
        "is in docs/pytorch.md."
    )
