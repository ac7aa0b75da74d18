"""Convolution as matrix products over strided views of the image.

The convolution and its two gradients are each linear in both arguments, and the derivatives of each are the
other two. So three ops give derivatives of every order.

In the comments, N is the batch, G the groups, C and O the input and output channels of one group, H × W the
padded image, h × w the output, and I × J the kernel.
"""

from typing import NamedTuple

from tinygrad_edu.backend import Array, xp
from tinygrad_edu.errors import mismatch
from tinygrad_edu.graph import record
from tinygrad_edu.nn.functional.arguments import Pair, floats, one_dtype, pair
from tinygrad_edu.nn.functional.windows import Slide, add_into, check_fit, image_shape, padded
from tinygrad_edu.tensor import Tensor


class _Plan(NamedTuple):
    down: Slide
    across: Slide
    groups: int


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Slide each filter in `weight` over the images, and sum the products at each place.

    `input` is (N, C, H, W) or (C, H, W), and `weight` (out_channels, C / groups, height, width).
    `padding` is a number of zeros on each side, "valid" for none, or "same" to keep H and W.

    >>> conv2d(Tensor([[[1, 2, 4]]]), Tensor([[[[-1, 1]]]])).tolist()
    [[[1.0, 2.0]]]
    """
    x, w, b = one_dtype("conv2d", floats("conv2d", input), weight, bias)
    shape, filters = image_shape("conv2d", x), w.array.shape
    if len(filters) != 4 or groups < 1 or filters[0] % groups or 0 in filters:
        advice = f"The weight must be (out_channels, C / groups, height, width), in {groups} equal group(s)."
        raise mismatch("conv2d", [shape, filters], advice)
    if shape[-3] != filters[1] * groups:
        advice = (
            f"The weight expects in_channels={filters[1] * groups}, but the input has {shape[-3]} channels."
        )
        raise mismatch("conv2d", [shape, filters], f"{advice} Images are laid out as (N, C, H, W).")
    if b is not None and b.array.shape != filters[:1]:
        raise mismatch("conv2d", [filters, b.shape], "The bias needs one number for each output channel.")
    strides, dilations = pair(stride, "stride", 1), pair(dilation, "dilation", 1)
    borders = margins(padding, filters[2:], strides, dilations)
    down, across = (
        Slide(shape[i - 2], filters[i + 2], strides[i], dilations[i], *borders[i]) for i in (0, 1)
    )
    check_fit("conv2d", shape, down, across)
    return _convolve(x, w, _Plan(down, across, groups), b)


def margins(padding: Pair | str, kernel: Pair, stride: Pair, dilation: Pair) -> list[tuple[int, int]]:
    """The padding above and below, and to the left and right."""
    if not isinstance(padding, str) or padding == "valid":
        return [(n, n) for n in pair(0 if isinstance(padding, str) else padding, "padding", 0)]
    if padding != "same":
        raise ValueError(f"padding must be 'valid', 'same' or a number, not {padding!r}.")
    if pair(stride, "stride", 1) != (1, 1):
        raise ValueError("padding='same' needs stride=1. With a longer stride, give the padding as a number.")
    totals = [d * (k - 1) for k, d in zip(pair(kernel, "kernel_size", 1), pair(dilation, "dilation", 1))]
    return [(n // 2, n - n // 2) for n in totals]


def _convolve(x: Tensor, w: Tensor, plan: _Plan, b: Tensor | None = None) -> Tensor:
    down, across, groups = plan
    *batch, _, _, _ = x.array.shape
    patches, outputs = _patches(x.array, plan), w.array.shape[0]
    filters = xp.reshape(xp.transpose(w.array, (0, 2, 3, 1)), (groups, 1, outputs // groups, -1))
    rows = xp.matmul(filters, patches)  # (G, h, O, N·w)
    rows = xp.reshape(rows, (*rows.shape[:3], _batch(x.array), across.places))
    y = xp.reshape(
        xp.copy(xp.transpose(rows, (3, 0, 2, 1, 4))), (*batch, outputs, down.places, across.places)
    )
    edges = [(x, lambda g, w: _input_gradient(g, w, plan), w),
             (w, lambda g, x: _weight_gradient(g, x, plan), x)]  # fmt: skip
    if b is None:
        return record("conv2d", y, *edges)
    xp.add(y, xp.reshape(b.array, (outputs, 1, 1)), out=y)
    return record("conv2d", y, *edges, (b, lambda g: g.sum((-2, -1))))


def _weight_gradient(g: Tensor, x: Tensor, plan: _Plan) -> Tensor:
    """Each weight gets the sum of the pixels that it multiplied, times the gradients of their outputs."""
    by_row = xp.matmul(_patches(x.array, plan), xp.transpose(_rows(g.array, plan), (0, 1, 3, 2)))
    outputs, channels = g.array.shape[-3], x.array.shape[-3] // plan.groups
    kernel = plan.down.size, plan.across.size
    total = xp.reshape(xp.sum(by_row, (1,), False), (plan.groups, *kernel, channels, -1))  # (G, I, J, C, O)
    filters = xp.reshape(xp.copy(xp.transpose(total, (0, 4, 3, 1, 2))), (outputs, channels, *kernel))
    return record("conv2d_weight_gradient", filters,
                  (g, lambda gw, x: _convolve(x, gw, plan), x),
                  (x, lambda gw, g: _input_gradient(g, gw, plan), g))  # fmt: skip


def _input_gradient(g: Tensor, w: Tensor, plan: _Plan) -> Tensor:
    """Each output sends its gradient, times the filter, back to its window: `_patches` in reverse."""
    down, across, groups = plan
    (outputs, channels, _, _), n, rows = w.array.shape, _batch(g.array), _rows(g.array, plan)
    zero, device, every = rows.dtype.type(0), g.device, slice(None)
    filters = xp.reshape(w.array, (groups, 1, outputs // groups, channels, down.size, across.size))
    filters = xp.copy(xp.transpose(filters, (4, 0, 1, 5, 3, 2)))  # (I, G, 1, J, C, O)
    filters = xp.reshape(filters, (down.size, groups, 1, across.size * channels, -1))
    strips = xp.full((groups, down.padded, across.size * channels, n * across.places), zero, device)
    for i, tap in enumerate(down.taps()):
        add_into(strips, (every, tap), xp.matmul(xp.view(filters, (i,)), rows))
    strips = xp.reshape(strips, (groups, down.padded, across.size, channels, n, across.places))
    canvas = xp.full((groups, down.length, channels, n, across.padded), zero, device)
    for j, tap in enumerate(across.taps()):
        add_into(canvas, (..., tap), xp.view(strips, (every, down.image, j)))
    images = xp.copy(xp.transpose(xp.view(canvas, (..., across.image)), (3, 0, 2, 1, 4)))
    shape = (*g.array.shape[:-3], groups * channels, down.length, across.length)
    return record("conv2d_input_gradient", xp.reshape(images, shape),
                  (g, lambda gx, w: _convolve(gx, w, plan), w),
                  (w, lambda gx, g: _weight_gradient(g, gx, plan), g))  # fmt: skip


def _patches(x: Array, plan: _Plan) -> Array:
    """For each output row, a matrix with a column of pixels for each window: (G, h, I·J·C, N·w).

    Only the windows along the width are copied out. The I image rows under an output row then lie side by
    side in memory, so the matrices can overlap, and take J times the image's memory in place of I·J times.
    """
    down, across, groups = plan
    n, channels = _batch(x), x.shape[-3] // groups
    images = xp.reshape(padded(x, down, across), (n, groups, channels, down.padded, across.padded))
    strips = xp.windows(images, (across.size,), (across.stride,), (across.dilation,))  # (N, G, C, H, w, J)
    strips = xp.copy(xp.transpose(strips, (1, 3, 5, 2, 0, 4)))
    strips = xp.reshape(strips, (groups, down.padded, across.size * channels, n * across.places))
    patches = xp.windows(xp.transpose(strips, (0, 2, 3, 1)), (down.size,), (down.stride,), (down.dilation,))
    shape = (groups, down.places, down.size * across.size * channels, n * across.places)
    return xp.reshape(xp.transpose(patches, (0, 3, 4, 1, 2)), shape)


def _rows(y: Array, plan: _Plan) -> Array:
    """Outputs laid out as the products give them: (G, h, O, N·w)."""
    n, (outputs, h, w) = _batch(y), y.shape[-3:]
    grouped = xp.reshape(y, (n, plan.groups, outputs // plan.groups, h, w))
    return xp.reshape(
        xp.copy(xp.transpose(grouped, (1, 3, 2, 0, 4))), (plan.groups, h, outputs // plan.groups, n * w)
    )


def _batch(images: Array) -> int:
    return int(images.shape[0]) if images.ndim == 4 else 1
