"""The names of the places where a tensor can live."""

from __future__ import annotations

import re
from typing import TypeAlias


class device:
    """Where a tensor lives: `device("cpu")`, `device("cuda")` or `device("cuda:0")`."""

    type: str
    index: int | None

    def __init__(self, type: DeviceLike, index: int | None = None) -> None:
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        match = re.fullmatch(r"(cpu|cuda)(?::(\d+))?", name)
        if match is None:
            raise RuntimeError(f"Unknown device {name!r}. Write 'cpu', 'cuda' or 'cuda:0'.")
        self.type = match[1]
        self.index = int(match[2]) if match[2] else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (")" if self.index is None else f", index={self.index})")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))


DeviceLike: TypeAlias = device | str | int
CPU, CUDA = device("cpu"), device("cuda:0")
default = CPU


def resolve(wanted: DeviceLike | None, otherwise: device | None = None) -> device:
    """`CPU` or `CUDA`, for a `device=` argument. None means `otherwise`, or else the default device."""
    if wanted is None:
        return otherwise or default
    named = wanted if isinstance(wanted, device) else device(wanted)
    if named.type == "cpu":
        return CPU
    if named.index:
        raise RuntimeError(
            f"tinygrad_edu uses one GPU, 'cuda:0'. To make that card {named.index}, start Python with "
            f"CUDA_VISIBLE_DEVICES={named.index}."
        )
    return CUDA


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where new tensors are made when no `device=` is given."""
    global default
    default = resolve(device, CPU)


def get_default_device() -> device:
    """Where new tensors are made when no `device=` is given."""
    return default
