import functools

import pytest

import tinygrad_edu


@pytest.fixture(params=["numpy", None], ids=["array calls", "fused"])
def compile(request):
    """`compile` under each emitter. The fused one is Numba on the CPU, and CUDA on the GPU."""
    return functools.partial(tinygrad_edu.compile, emitter=request.param)
