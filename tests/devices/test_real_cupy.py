"""Each function, method and keyword that we use exists in the real CuPy, which imports without a driver."""

import os
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest


@pytest.mark.skipif(PathFinder.find_spec("cupy") is None, reason="CuPy is not installed")
def test_the_strict_device_and_the_backend_fit_the_real_cupy():
    done = subprocess.run(
        [sys.executable, "-m", "tests.devices.real_cupy"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},  # no kernel may run on its made-up addresses
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
