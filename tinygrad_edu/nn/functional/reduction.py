"""The last step of every loss: from one loss for each element to their mean or sum."""

from tinygrad_edu.backend import Array, dtypes, xp
from tinygrad_edu.tensor import Tensor


def chosen(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that is asked for, by name or by the two flags of older course code."""
    if size_average is not None or reduce is not None:
        if isinstance(size_average, str):
            raise TypeError(f"Pass the reduction by keyword: reduction={size_average!r}.")
        if isinstance(size_average, Tensor):
            raise TypeError(
                "A loss class takes settings. Make one first, then call criterion(input, target)."
            )
        return "none" if reduce is False else "sum" if size_average is False else "mean"
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    return reduction


def total(values: Array) -> Array:
    """The sum of all the elements. Halves are widened, since their sum or count could overflow."""
    if values.dtype.itemsize == 2:
        values = xp.astype(values, dtypes.float32.dtype)
    return xp.sum(values, tuple(range(values.ndim)), False)


def reduced(losses: Array, reduction: str, count: Array = None) -> Array:
    """The losses themselves, their sum, or their sum over `count`, which by default is their number."""
    if reduction == "none":
        return losses
    result = total(losses)
    if reduction == "mean":
        result = xp.divide(result, result.dtype.type(losses.size) if count is None else count)
    return result if result.dtype == losses.dtype else xp.astype(result, losses.dtype)


def share(count: int, reduction: str) -> float:
    """The slope of the reduced loss with respect to each of `count` losses."""
    return 1 / count if reduction == "mean" and count else 1.0
