"""Layers, losses, and the Module that models are built from."""

from typing import TYPE_CHECKING

from tinygrad_edu.errors import unsupported
from tinygrad_edu.nn import functional, init, utils
from tinygrad_edu.nn.modules.activations import (
    GELU,
    Dropout,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from tinygrad_edu.nn.modules.containers import MLP, ModuleDict, ModuleList, ParameterList, Sequential
from tinygrad_edu.nn.modules.images import AdaptiveAvgPool2d, AvgPool2d, Conv2d, MaxPool2d
from tinygrad_edu.nn.modules.linear import Embedding, Flatten, Identity, Linear
from tinygrad_edu.nn.modules.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from tinygrad_edu.nn.modules.module import Module
from tinygrad_edu.nn.modules.normalization import BatchNorm1d, BatchNorm2d, LayerNorm
from tinygrad_edu.nn.parameter import Parameter

__all__ = [
    "GELU",
    "MLP",
    "AdaptiveAvgPool2d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "CrossEntropyLoss",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ParameterList",
    "ReLU",
    "ReLU6",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
    "functional",
    "init",
    "utils",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        unsupported(__name__, name)
