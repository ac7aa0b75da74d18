"""A readable autograd engine with PyTorch's API, for learning and teaching backpropagation."""

import importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING, Any

from tinygrad_edu import cuda
from tinygrad_edu.backend.devices import device, get_default_device, set_default_device
from tinygrad_edu.backend.dtypes import bool_ as bool
from tinygrad_edu.backend.dtypes import (
    dtype,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from tinygrad_edu.backend.generator import Generator
from tinygrad_edu.creation import (
    BoolTensor,
    ByteTensor,
    DoubleTensor,
    FloatTensor,
    IntTensor,
    LongTensor,
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    tensor,
    zeros,
    zeros_like,
)
from tinygrad_edu.errors import unsupported
from tinygrad_edu.functions import is_tensor, meshgrid, where
from tinygrad_edu.grad_mode import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from tinygrad_edu.methods import *
from tinygrad_edu.ops.joining import cat, stack
from tinygrad_edu.ops.shapes import Size
from tinygrad_edu.random import (
    bernoulli,
    initial_seed,
    manual_seed,
    multinomial,
    normal,
    rand,
    rand_like,
    randint,
    randint_like,
    randn,
    randn_like,
    randperm,
)
from tinygrad_edu.tensor import Tensor

__version__ = "0.1.0"

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
concat = cat

# Imported on first use, so that `import tinygrad_edu` stays quick.
_MODULES = ("accelerator", "autograd", "backends", "datasets", "linalg", "nn", "optim", "utils", "viz")
_FUNCTIONS = {"compile": "compiler", "einsum": "contraction", "load": "checkpoint", "save": "checkpoint"}

if TYPE_CHECKING:
    from tinygrad_edu import accelerator, autograd, backends, datasets, linalg, nn, optim, utils, viz
    from tinygrad_edu.checkpoint import load, save
    from tinygrad_edu.compiler import compile
    from tinygrad_edu.contraction import einsum
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        if name not in _FUNCTIONS:
            unsupported(__name__, name)
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_MODULES, *_FUNCTIONS})
