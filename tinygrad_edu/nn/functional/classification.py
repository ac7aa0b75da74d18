"""Losses for choosing one class among several. The classes lie along dimension 1, or 0 with no batch."""

from tinygrad_edu.backend import Array, composites, dtypes, positions, xp
from tinygrad_edu.errors import ShapeError, mismatch
from tinygrad_edu.graph import mode, record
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
    # log softmax = z - log Σ exp(z). The same exponentials give the slope, so backward need not repeat them.
    x = input.contiguous()
    z = shifted(x.array, (dim,))
    e = xp.exp(z)
    sums = xp.sum(e, (dim,), True)
    loss, at, shares = _at_labels(op, x, z, xp.log(sums), target, weight, ignore_index, reduction)
    reads = [_error(x, xp.divide(e, sums, e), at), *shares] if mode.grad_enabled and x.requires_grad else []
    even = share(shape[0], reduction)
    # Labels have no gradient. Their edge shows them in pictures.
    return record(op, loss,
                  (input, lambda g, error, share=even: error * _upstream(g, share), *reads),
                  (target, lambda g: g))  # fmt: skip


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
    _class_dim(op, input, target, weight)
    shape = input.array.shape
    zero = dtypes.ZERO[input.array.dtype]
    loss, at, shares = _at_labels(op, input, input.array, zero, target, weight, ignore_index, reduction)
    even = share(shape[0], reduction)

    def rule(g: Tensor, label: Tensor, share: Tensor | float = even) -> Tensor:
        each = _upstream(-g, share)
        return each._keep(label) if label.array.dtype.kind == "b" else each._scatter_flat(shape, label.array)

    return record(op, loss, (input, rule, Aside(at), *shares), (target, lambda g: g))


def _at_labels(
    op: str,
    input: Tensor,
    scores: Array,
    less: Array,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
) -> tuple[Array, Array, list[Tensor]]:
    """The loss -log_p[label], where the labels point, and each example's share, unless all have the same.

    log_p is `scores - less`. The labels point by a one-hot mask, or by positions in the flattened scores.
    """
    if weight is None and reduction != "none" and _all_count(scores, target.array, ignore_index):
        at = positions.flat(scores, 1, target.array)
        return reduced(_losses_at(scores, less, at), reduction), at, []
    labels, counted, weights = _read_labels(op, input, target, weight, ignore_index)
    dim = min(1, scores.ndim - 1)
    if scores.ndim == 2 and scores.shape[1] > _FEW:
        at = positions.flat(scores, 1, xp.keep(labels, counted))
        picked = xp.keep(_losses_at(scores, less, at), counted)
    else:
        at = xp.equal(labels, positions.counting(scores, scores.shape[dim], 0, scores.ndim - dim))
        if 0 <= ignore_index < scores.shape[dim]:  # any other ignored label equals no class
            at = xp.bitwise_and(at, counted)
        picked = xp.keep(xp.subtract(less, scores), at)
    if weight is not None:
        picked = xp.multiply(picked, weights)
    count = None
    if reduction == "none":
        picked = xp.sum(picked, (dim,), False)
    elif reduction == "mean":
        count = total(weights)
        widened = weights if weights.dtype == count.dtype else xp.astype(weights, count.dtype)
        weights = xp.keep(xp.divide(widened, count), counted)
    return reduced(picked, reduction, count), at, [input._wrap(weights)]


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


def _losses_at(scores: Array, less: Array, at: Array) -> Array:
    picked = xp.take(xp.reshape(scores, (-1,)), at)
    return xp.subtract(xp.reshape(less, at.shape) if less.ndim else less, picked)


def _error(x: Tensor, p: Array, at: Array) -> Tensor:
    """p - one_hot(label), for p = softmax(x): the slope of an example's loss. It overwrites p."""
    if at.dtype.kind == "b":
        xp.subtract(p, xp.astype(at, p.dtype), p)
    else:
        xp.add_at(xp.reshape(p, (-1,)), p.dtype.type(-1), at)
    dim = min(1, p.ndim - 1)  # the rule serves second derivatives
    return record("cross_entropy_slope", p, (x, lambda g, x: through_softmax(g, x.softmax(dim), dim), x))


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
        labels, counted, weights = map(input._wrap, _read_labels(op, input, target, weight, ignore_index))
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
    op: str, input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Array, Array, Array]:
    """The labels, which of them count, and their weights.

    All three have a size of 1 in the place of the classes.
    """
    shape, labels = input.array.shape, target.array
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
        return labels, counted, xp.astype(counted, input.array.dtype)
    if weight.requires_grad and mode.grad_enabled:
        raise RuntimeError(f"{op} has no gradient for weight when given labels. Pass weight.detach().")
    return labels, counted, xp.keep(xp.take(weight.to(input.dtype).array, in_use), counted)
