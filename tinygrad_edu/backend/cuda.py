"""The CuPy backend, with the places where CuPy differs from NumPy. Nothing else imports CuPy."""

import importlib
from typing import Any

import numpy as np

from tinygrad_edu.backend import Array, devices
from tinygrad_edu.backend.base import Backend, out_of_range
from tinygrad_edu.backend.generator import Generator

_FALL_BACK = "To use a GPU only where there is one, write device('cuda' if cuda.is_available() else 'cpu')."


class Cuda(Backend):
    """Runs on CuPy. Only `download` and `nonzero` wait for the GPU."""

    device = devices.CUDA

    def __init__(self) -> None:
        try:
            cupy = importlib.import_module("cupy")
        except ImportError as error:
            raise RuntimeError(
                "The device 'cuda' needs CuPy. In your copy of tinygrad_edu, run pip install '.[cuda13]', or "
                f"'.[cuda12]' if nvidia-smi shows CUDA 12. {_FALL_BACK}"
            ) from error
        if not cupy.cuda.is_available():
            raise RuntimeError(
                "CuPy is installed but finds no GPU. Install the NVIDIA driver, and check that nvidia-smi "
                f"lists a card. {_FALL_BACK}"
            )
        super().__init__(cupy)
        self.erf = importlib.import_module("cupyx.scipy.special").erf
        # For each range check since the last read: whether it failed, and a value that failed it.
        self._checks: dict[str, tuple[Array, Array]] = {}

    def where(self, mask: Array, a: Array, b: Array) -> Array:
        return self.lib.where(self.lib.asarray(mask), a, b)  # CuPy takes no scalar as the condition

    def keep(self, x: Array, mask: Array) -> Array:
        return self.where(mask, x, x.dtype.type(0))

    def take(self, x: Array, *index: Any) -> Array:
        self._check_index(x, index)
        return super().take(x, *index)

    def put(self, x: Array, values: Array, *index: Any) -> None:
        self._check_index(x, index)
        super().put(x, values, *index)

    def _check_index(self, x: Array, index: tuple[Any, ...]) -> None:
        """CuPy wraps an index that is out of range where NumPy raises."""
        for axis, (part, size) in enumerate(zip(index, x.shape)):
            if type(part) is not slice:
                self.check_range(part, -size, size, index_message(axis, size))

    def check_range(self, x: Array, low: int, high: int, message: str) -> None:
        if x.size == 0:
            return
        cp = self.lib
        smallest, largest = x.min().astype("int64"), x.max().astype("int64")
        too_low = cp.less(smallest, low)
        failed = cp.bitwise_or(too_low, cp.greater_equal(largest, high))
        self.defer(message, failed, cp.where(too_low, smallest, largest))

    def defer(self, message: str, failed: Array, value: Array) -> None:
        """Keep the outcome of a check on the device, to be reported at the next read of a value."""
        if message in self._checks:
            failed_before, value_before = self._checks[message]
            value = self.lib.where(failed_before, value_before, value)
            failed = self.lib.bitwise_or(failed, failed_before)
        self._checks[message] = failed, value

    def report_checks(self) -> None:
        """Raise the first check that failed since the last read."""
        checks, self._checks = self._checks, {}
        for message, (failed, value) in checks.items():
            if failed.get():
                late = (
                    " The GPU reports this at the next read of a value, so the cause is on an earlier line."
                )
                raise out_of_range(message + late, value.get())

    def inv(self, x: Array) -> Array:
        with importlib.import_module("cupyx").errstate(linalg="raise"):  # else a singular matrix passes
            return super().inv(x)

    def permutation(self, generator: Generator, count: int, device: devices.device) -> Array:
        return self.argsort(self.uniform(generator, (count,), np.dtype("float64"), device), 0)

    def upload(self, host: Array, _: devices.device) -> Array:
        return self.lib.array(np.asarray(host), order="C")

    def download(self, x: Array) -> Array:
        self.report_checks()
        return x.get()

    def synchronize(self) -> None:
        self.lib.cuda.get_current_stream().synchronize()
        self.report_checks()

    def name(self) -> str:
        return str(self.lib.cuda.runtime.getDeviceProperties(0)["name"].decode())


def index_message(axis: int, size: int) -> str:
    """What NumPy says of an index that is out of range, with `{}` in place of the index."""
    return f"index {{}} is out of bounds for axis {axis} with size {size}"
