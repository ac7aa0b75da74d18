"""Seeds and streams of random numbers."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Self

from tinygrad_edu.backend import devices


class Generator:
    """A stream of random numbers to pass as `generator=`. One generator serves every device."""

    def __init__(self, device: devices.DeviceLike = "cpu") -> None:
        self.device = devices.resolve(device)
        self.seed()

    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`."""
        self._seed = int(seed) % 2**64
        self._seeds: dict[devices.device, int] = {}
        self._streams: dict[devices.device, Any] = {}
        return self

    def reseed(self, device: devices.device, seed: int) -> None:
        """Restart the stream of one device alone."""
        self._seeds[device] = int(seed) % 2**64
        self._streams.pop(device, None)

    def seed(self) -> int:
        """Restart the stream from an unpredictable seed, and return that seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """The seed that the stream started from."""
        return self._seed

    def stream(self, device: devices.device, start: Callable[[int], Any]) -> Any:
        """The array library's own generator for a device, made by `start(seed)` on first use."""
        if device not in self._streams:
            self._streams[device] = start(self._seeds.get(device, self._seed))
        return self._streams[device]


default_generator = Generator()
