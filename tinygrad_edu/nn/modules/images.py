"""Layers for images of shape (N, C, H, W): convolution and pooling."""

from collections.abc import Sequence
from typing import Any

from tinygrad_edu.backend.devices import DeviceLike
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.functional.arguments import Pair, pair
from tinygrad_edu.nn.functional.convolution import margins
from tinygrad_edu.nn.modules.linear import Affine
from tinygrad_edu.nn.modules.module import Module
from tinygrad_edu.tensor import Tensor

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class Conv2d(Affine):
    """Slides `out_channels` learned filters over the images.

    Each side of the output is (side + 2 · padding - dilation · (kernel_size - 1) - 1) // stride + 1 long.
    `padding="same"` keeps the size. With `groups`, each filter sees only its group's channels.

    >>> Conv2d(1, 6, 5, padding=2)
    Conv2d(1, 6, kernel_size=(5, 5), stride=(1, 1), padding=(2, 2))
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Pair,
        stride: Pair = 1,
        padding: Pair | str = 0,
        dilation: Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike | None = None,
        dtype: Any = None,
    ) -> None:
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"groups={groups} must divide both in_channels={in_channels} and out_channels={out_channels}."
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, not {padding_mode!r}.")
        margins(padding, kernel_size, stride, dilation)  # so that bad settings raise here, and not in forward
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = pair(kernel_size, "kernel_size", 1), pair(stride, "stride", 1)
        self.padding = padding if isinstance(padding, str) else pair(padding, "padding", 0)
        self.dilation, self.padding_mode = pair(dilation, "dilation", 1), padding_mode
        super().__init__((out_channels, in_channels // groups, *self.kernel_size), bias, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            vertical, horizontal = margins(padding, self.kernel_size, self.stride, self.dilation)
            input, padding = F.pad(input, (*horizontal, *vertical), self.padding_mode), (0, 0)
        return F.conv2d(input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        usual = {"padding": (0, 0), "dilation": (1, 1), "groups": 1}
        unusual = [name for name, value in usual.items() if getattr(self, name) != value]
        return (
            f"{self.in_channels}, {self.out_channels}, {self._settings('kernel_size', 'stride', *unusual)}"
            + (", bias=False" if self.bias is None else "")
            + ("" if self.padding_mode == "zeros" else f", padding_mode={self.padding_mode}")
        )


class _Pool(Module):
    def __init__(self, kernel_size: Pair, stride: Pair | None, padding: Pair, ceil_mode: bool) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode


class MaxPool2d(_Pool):
    """Keeps the largest element of each window. `stride` defaults to `kernel_size`."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        dilation: Pair = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation, self.return_indices = dilation, return_indices

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return F.max_pool2d(input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding", "dilation", "ceil_mode")


class AvgPool2d(_Pool):
    """Takes the mean of each window. `stride` defaults to `kernel_size`."""

    def __init__(
        self,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return F.avg_pool2d(input, *window, self.ceil_mode, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return self._settings("kernel_size", "stride", "padding")


class AdaptiveAvgPool2d(Module):
    """Averages each image down to `output_size`, whatever size it has. A size of 1 gives its mean."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(input, self.output_size)

    def extra_repr(self) -> str:
        return self._settings("output_size")
