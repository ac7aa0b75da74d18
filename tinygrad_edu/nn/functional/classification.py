"""Losses for choosing one class among several. The classes lie along dimension 1, or 0 with no batch."""

from tinygrad_edu.backend import Array, composites, dtypes, positions, xp
from tinygrad_edu.backend.routing import is_direct
from tinygrad_edu.errors import ShapeError, mismatch
from tinygrad_edu.graph import mode, record
from tinygrad_edu.kernels import fused
from tinygrad_edu.memory import Aside
from tinygrad_edu.nn.functional.arguments import checked, floats, one_dtype
from tinygrad_edu.nn.functional.reduction import chosen, reduced, share, total
from tinygrad_edu.ops.activations import shifted, through_softmax
from tinygrad_edu.tensor import Tensor

_FEW = 32  # up to this many classes, comparing the labels with every class is as quick as indexing by them


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The mean of -log softmax(input)[label]. Give it raw scores, with no softmax before it.

    `input` has shape (N, C) or (N, C, ...). `target` holds integer labels, of shape (N,) or (N, ...), or
    probabilities in the shape of `input`. `weight` scales each class, labels equal to `ignore_index` do not
    count, and `label_smoothing` spreads that much of each target over all the classes.

    >>> round(cross_entropy(Tensor([[0, 0]]), Tensor([1]).long()).item(), 4)
    0.6931
    """
    op, reduction = "cross_entropy", chosen(size_average, reduce, reduction)
    dim, shape = _class_dim(op, input, target, weight), input.array.shape
    if label_smoothing or target.array.shape == shape:
        return _against_distribution(input, target, weight, ignore_index, reduction, label_smoothing)
    x = input.contiguous()
    labels, counted, weights = _read_labels(op, x, target, weight, ignore_index, reduction)
    losses, *error = _losses(x.array, labels, dim, mode.grad_enabled and x.requires_grad)
    loss, shares = _weighed(x, losses, dim, counted, weights, weight is not None, reduction)
    reads = [_slope(x, error[0], dim), *shares] if error else []
    even = share(shape[0], reduction)
    # Labels have no gradient. Their edge shows them in pictures.
    return record(op, loss,
                  (input, lambda g, error, share=even: error * _upstream(g, share), *reads),
                  (target, lambda g: g))  # fmt: skip


@fused
def _losses(x: Array, labels: Array, dim: int, with_slope: bool) -> tuple[Array, ...]:
    """Each example's loss, and its slope softmax(x) - one_hot(label), from the same exponentials."""
    z = shifted(x, (dim,))
    e = xp.exp(z)
    sums, at = xp.sum(e, (dim,), True), _located(x, labels)
    losses = xp.subtract(xp.log(sums), _picked(z, at, dim))  # log softmax = z - log Σ exp(z)
    if not with_slope:
        return (losses,)
    p = xp.divide(e, sums, e)
    if at.dtype.kind == "b":
        xp.subtract(p, xp.astype(at, p.dtype), p)
    else:
        xp.add_at(xp.reshape(p, (-1,)), p.dtype.type(-1), at)
    return losses, p


def _slope(x: Tensor, error: Array, dim: int) -> Tensor:
    """The slope as a function of the scores, for second derivatives."""
    return record("cross_entropy_slope", error, (x, lambda g, x: through_softmax(g, x.softmax(dim), dim), x))


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean of -input[label], for log-probabilities. After `log_softmax`, it gives `cross_entropy`."""
    op, reduction = "nll_loss", chosen(size_average, reduce, reduction)
    dim, scores = _class_dim(op, input, target, weight), input.array
    shape = scores.shape
    labels, counted, weights = _read_labels(op, input, target, weight, ignore_index, reduction)
    at = _located(scores, labels)
    gain, shares = _weighed(
        input, _picked(scores, at, dim), dim, counted, weights, weight is not None, reduction
    )
    even = share(shape[0], reduction)

    def rule(g: Tensor, label: Tensor, share: Tensor | float = even) -> Tensor:
        each = _upstream(-g, share)
        each = each._keep(share) if isinstance(share, Tensor) else each  # an ignored label stops NaN too
        return each._keep(label) if label.array.dtype.kind == "b" else each._scatter_flat(shape, label.array)

    loss = xp.subtract(dtypes.ZERO[scores.dtype], gain)  # where `negative` would turn 0 into -0
    return record(op, loss, (input, rule, Aside(at), *shares), (target, lambda g: g))


def _located(scores: Array, labels: Array) -> Array:
    """Where the labels point: as positions in the flattened scores, or as a one-hot mask."""
    if scores.ndim == 2 and (scores.shape[1] > _FEW or is_direct(scores)):
        return positions.flat(scores, 1, labels)
    dim = min(1, scores.ndim - 1)
    return xp.equal(labels, positions.counting(scores, scores.shape[dim], 0, scores.ndim - dim))


def _picked(scores: Array, at: Array, dim: int) -> Array:
    """Each example's score for its label."""
    if at.dtype.kind == "b":
        return xp.sum(xp.keep(scores, at), (dim,), True)
    return xp.take(xp.reshape(scores, (-1,)), at)


def _weighed(
    input: Tensor,
    losses: Array,
    dim: int,
    counted: Array | None,
    weights: Array,
    weighted: bool,
    reduction: str,
) -> tuple[Array, list[Tensor]]:
    """The whole loss, and each example's share in it, unless all have the same."""
    if counted is None:
        return reduced(losses, reduction), []
    losses, count = xp.keep(losses, counted), None
    if weighted:
        losses = xp.multiply(losses, weights)
    if reduction == "none":
        losses = xp.sum(losses, (dim,), False)
    elif reduction == "mean":
        count = total(weights)
        widened = weights if weights.dtype == count.dtype else xp.astype(weights, count.dtype)
        weights = xp.keep(xp.divide(widened, count), counted)
    return reduced(losses, reduction, count), [input._wrap(weights)]


def _all_count(scores: Array, labels: Array, ignore_index: int) -> bool:
    """Whether this is plainly the usual case: a row of scores and a valid label for each example."""
    shape = scores.shape
    return (
        len(shape) == 2
        and labels.shape == shape[:1]
        and labels.dtype is dtypes.INT64
        and scores.itemsize > 2  # in float16 an even share could round to 0
        and not 0 <= ignore_index < shape[1]
        and composites.surely_within(labels, 0, shape[1])
    )


def _upstream(g: Tensor, share: Tensor | float) -> Tensor:
    """The gradient of each example's loss, laid out to broadcast along the classes."""
    return (g.reshape(share.shape) if g.array.ndim and isinstance(share, Tensor) else g) * share


def _against_distribution(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str, smoothing: float
) -> Tensor:
    """-Σ q log softmax(input), where q is the target distribution after smoothing and weighting."""
    op, dim, shape = "cross_entropy", min(1, input.ndim - 1), input.array.shape
    if not 0 <= smoothing <= 1:
        raise RuntimeError(f"{op}: label_smoothing must be between 0 and 1, not {smoothing}.")
    if target.array.shape == shape:
        if not target.is_floating_point():
            advice = (
                f"Give labels the shape {shape[:dim] + shape[dim + 1 :]}, or call .float() on one-hot rows."
            )
            raise RuntimeError(
                f"{op}: a target in the input's shape {shape} must hold probabilities. {advice}"
            )
        if ignore_index >= 0:
            raise RuntimeError(f"{op}: ignore_index works with labels, not with probabilities.")
        input, q = one_dtype(op, input, target)
        counted, count = None, input._wrap(total(input._filled(1, shape[:dim] + shape[dim + 1 :]).array))
    else:
        labels, counted, weights = map(
            input._wrap, _read_labels(op, input, target, weight, ignore_index, "none")
        )
        q = (labels == input._positions(shape[dim], 0, len(shape) - dim)).to(input.dtype)
        count = input._wrap(total(weights.array))
    if smoothing:
        q = q * (1 - smoothing) + smoothing / shape[dim]
    if weight is not None:
        q = q * weight.to(input.dtype).reshape(-1, *[1] * (len(shape) - dim - 1))
    if counted is not None:
        q = q._keep(counted)
    log_p = input.log_softmax(dim)
    # A class that cannot be the answer costs nothing, even where its score is -inf.
    losses = xp.negative(xp.sum(xp.keep(xp.multiply(q.array, log_p.array), (q != 0).array), (dim,), False))

    def each(g: Tensor, count: Tensor) -> Tensor:
        return g.unsqueeze(dim) if reduction == "none" else g / count if reduction == "mean" else g

    def to_input(g: Tensor, log_p: Tensor, q: Tensor, count: Tensor) -> Tensor:
        return each(g, count.masked_fill(count == 0, 1)) * (log_p.exp() * q.sum(dim, True) - q)

    return record(op, reduced(losses, reduction, count.array),
                  (input, to_input, log_p, q, count),
                  (q, lambda g, log_p, count: -each(g, count) * log_p, log_p, count))  # fmt: skip


def _class_dim(op: str, input: Tensor, target: Tensor, weight: Tensor | None) -> int:
    """The dimension of the classes, provided that the arguments are of the right kinds."""
    shape = floats(op, input).array.shape
    checked(op, target)
    if not shape:
        raise ShapeError(f"{op} needs a score for each class, in shape (N, C), but got a single number.")
    dim = min(1, len(shape) - 1)
    if weight is not None and checked(op, weight).array.shape != (shape[dim],):
        raise mismatch(
            op, [shape, weight.shape], f"weight needs one number for each of {shape[dim]} classes."
        )
    return dim


def _read_labels(
    op: str, input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str
) -> tuple[Array, Array, Array]:
    """The labels, which of them count, and their weights.

    All three have a size of 1 in the place of the classes.
    """
    shape, labels = input.array.shape, target.array
    if weight is None and reduction != "none" and _all_count(input.array, labels, ignore_index):
        return xp.reshape(labels, (-1, 1)), None, None
    dim = min(1, len(shape) - 1)
    before, classes, after = shape[:dim], shape[dim], shape[dim + 1 :]
    if labels.shape != before + after:
        advice = f"With the classes along dimension {dim}, the labels must have shape {before + after}."
        if labels.shape == (*before, 1, *after):
            advice += f" Write target.squeeze({dim})."
        elif len(shape) > 2 and labels.shape == shape[:-1]:
            advice += (
                f" If the classes come last, pass input.reshape(-1, {shape[-1]}) and target.reshape(-1)."
            )
        raise mismatch(op, [shape, labels.shape], advice)
    if labels.dtype != dtypes.INT64:
        if labels.dtype.kind not in "iu":
            raise RuntimeError(f"{op} needs integer labels, not {target.dtype}. Write target.long().")
        labels = xp.astype(labels, dtypes.INT64)
    labels = xp.reshape(labels, (*before, 1, *after))
    counted = xp.not_equal(labels, dtypes.INT64.type(ignore_index))
    in_use = xp.keep(labels, counted)
    message = (
        f"{op}: Target {{}} is out of bounds. The input has scores for {classes} classes, so labels go from "
        f"0 to {classes - 1}. Count labels from 0, or give the last layer more outputs."
    )
    xp.check_range(in_use, 0, classes, message)
    if weight is None:
        return in_use, counted, xp.astype(counted, input.array.dtype)
    if weight.requires_grad and mode.grad_enabled:
        raise RuntimeError(f"{op} has no gradient for weight when given labels. Pass weight.detach().")
    return in_use, counted, xp.keep(xp.take(weight.to(input.dtype).array, in_use), counted)
