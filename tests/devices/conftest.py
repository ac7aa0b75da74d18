import pytest

import tinygrad_edu
from tests.devices import strict
from tinygrad_edu.backend import routing


@pytest.fixture
def strict_cupy():
    """The strict device as "cuda", whatever --device says. New tensors are made on the CPU."""
    tinygrad_edu.set_default_device("cpu")
    with strict.installed():
        yield routing.gpu().lib


@pytest.fixture
def gpu(request):
    """The backend of "cuda": the real GPU with --device=cuda, and otherwise the strict device."""
    if request.config.getoption("--device") != "cuda":
        request.getfixturevalue("strict_cupy")
    tinygrad_edu.set_default_device("cpu")
    return routing.gpu()
