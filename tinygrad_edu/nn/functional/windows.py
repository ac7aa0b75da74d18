"""The geometry of a window that slides over images, which convolution and pooling share."""

from typing import NamedTuple

from tinygrad_edu.backend import Array, Shape, xp
from tinygrad_edu.errors import ShapeError
from tinygrad_edu.nn.functional.arguments import checked
from tinygrad_edu.tensor import Tensor


class Slide(NamedTuple):
    """How a window moves along one axis of `length` pixels, with padding `before` and `after` them."""

    length: int
    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        """The distance that the window covers, with the gaps of its dilation."""
        return self.dilation * (self.size - 1) + 1

    @property
    def padded(self) -> int:
        """The length with the padding."""
        return self.before + self.length + self.after

    @property
    def places(self) -> int:
        """How many places the window takes: the length of the output."""
        return (self.padded - self.span) // self.stride + 1

    @property
    def image(self) -> slice:
        """The part of the padded axis that is not padding."""
        return slice(self.before, self.before + self.length)

    def taps(self) -> list[slice]:
        """For each element of the window, the pixels of the padded axis that it passes over."""
        reach = (self.places - 1) * self.stride + 1
        return [slice(start, start + reach, self.stride) for start in range(0, self.span, self.dilation)]


def image_shape(op: str, input: Tensor) -> Shape:
    """The shape of a batch of images, or of one."""
    shape: Shape = checked(op, input).array.shape
    if len(shape) not in (3, 4) or 0 in shape[-3:]:
        raise ShapeError(
            f"{op} takes images of shape (N, C, H, W), or one of shape (C, H, W), but got shape {shape}. "
            "Add the missing dimensions with unsqueeze or reshape."
        )
    return shape


def check_fit(op: str, shape: Shape, down: Slide, across: Slide) -> None:
    """Raise unless the window has at least one place."""
    if min(down.places, across.places) < 1:
        raise ShapeError(
            f"{op}: a window of {(down.span, across.span)} does not fit an input of shape {shape}, which is "
            f"{(down.padded, across.padded)} with its padding. Use a smaller kernel, more padding, or fewer "
            "layers that shrink the image."
        )


def padded(x: Array, down: Slide, across: Slide, fill: float = 0) -> Array:
    """Images with `fill` around them."""
    shape = (*x.shape[:-2], down.padded, across.padded)
    if shape == x.shape:
        return x
    canvas = xp.full(shape, x.dtype.type(fill), xp.device_of(x))
    xp.assign(xp.view(canvas, (..., down.image, across.image)), x)
    return canvas


def add_into(total: Array, index: tuple[object, ...], part: Array) -> None:
    """total[index] += part."""
    region = xp.view(total, index)
    xp.add(region, part, out=region)
