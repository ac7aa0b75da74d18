"""Holds the strict device against the real CuPy. test_real_cupy.py runs it, in a process that sees no GPU.

With no GPU, CuPy still checks arguments and makes views of arrays over made-up addresses. Anything further
stops with an error from the CUDA runtime.
"""

import importlib
import inspect

import cupy
import numpy as np

from tests.devices import strict
from tests.devices.calls import CALLS, placed
from tests.devices.refusals import REFUSED
from tinygrad_edu.backend import routing, xp


def phantom(like):
    memory = cupy.cuda.UnownedMemory(2**20, max(like.nbytes, 1), None, device_id=0)
    return cupy.ndarray(like.shape, like.dtype, cupy.cuda.MemoryPointer(memory, 0))


def parameters(function):
    """A function's parameters, by position and by keyword. Cython puts them in the docstring."""
    if inspect.isfunction(function):
        found = inspect.signature(function).parameters.values()
        return [p.name for p in found if p.kind == p.POSITIONAL_OR_KEYWORD], [p.name for p in found]
    heading = function.__doc__.partition("\n")[0]
    listed = heading[heading.index("(") + 1 : heading.rindex(")")].split(",")
    names = [part.partition("=")[0].partition(":")[0].split()[-1] for part in listed if part.strip()]
    return [name for name in names if name.isidentifier()], names


def check_function(name, fake, real):
    if isinstance(real, cupy.ufunc):
        inputs = 1 if name == "erf" else getattr(np, name).nin
        assert real.nin == inputs, name
        for loop in real.types:
            codes, _, result = loop.partition("->")
            if len(set(codes)) == 1 and codes[0] in "efdl":
                made = fake(*(strict.functions.full((), 1, code) for code in codes))
                assert made.dtype == np.dtype(result), (name, loop)
    elif inspect.isfunction(fake) and not fake.__name__.startswith("<"):
        by_position, by_keyword = parameters(real)
        ours = [p for p in inspect.signature(fake).parameters.values() if p.kind != p.VAR_POSITIONAL]
        for i, parameter in enumerate(ours):
            if parameter.default is not parameter.empty or parameter.kind == parameter.KEYWORD_ONLY:
                assert parameter.name in by_keyword, (name, parameter.name, by_keyword)
            else:
                assert i < len(by_position), (name, parameter.name, by_position)


def names_and_keywords():
    """All that the strict device offers, which is all that tinygrad_edu can use, is in CuPy."""
    for module, contents in strict.CONTENTS.items():
        for name, fake in contents.items():
            real = getattr(importlib.import_module(module), name)
            if name in ("ndarray", "Generator"):
                for member in (member for member in vars(fake) if not member.startswith("_")):
                    check_function(f"{name}.{member}", getattr(fake, member), getattr(real, member))
            else:
                check_function(name, fake, real)
    assert parameters(cupy.RawKernel)[0][:3] == ["code", "name", "options"]
    assert parameters(cupy.add.at)[0] == ["self", "a", "indices", "b"]
    from cupy._core._routines_linalg import compute_type_to_str

    assert [compute_type_to_str(n) for n in (1, 7)] == ["COMPUTE_TYPE_DEFAULT", "COMPUTE_TYPE_TF32"]


def refusals():
    """What the strict device refuses, CuPy refuses with the same error."""
    for code, error in REFUSED.items():
        try:
            exec(code, {"cp": cupy, "np": np, "x": phantom(np.zeros((2, 3), "float32"))})
        except error:
            continue
        raise AssertionError(f"CuPy accepts {code}")


def backend_calls():
    """The backend's calls get past CuPy's checks, and views come out as NumPy's do."""
    expected = [getattr(xp, name)(*placed(args, np.copy)) for name, args in CALLS]
    cupy.cuda.is_available = lambda: True
    routing.gpu()
    finished = set()
    for (name, args), on_cpu in zip(CALLS, expected):
        try:
            out = getattr(xp, name)(*placed(args, phantom))
        except (cupy.cuda.runtime.CUDARuntimeError, ImportError):  # the latter where cuBLAS is not installed
            continue
        finished.add(name)
        assert (out.shape, out.strides) == (on_cpu.shape, on_cpu.strides), name
        assert xp.overlaps(out, phantom(args[0]))
    assert finished >= {"view", "transpose", "broadcast_to", "reshape", "windows"}, finished


def no_driver():
    """The real package, with no GPU, gets the message about the driver."""
    try:
        routing.gpu()
    except RuntimeError as error:
        assert "NVIDIA driver" in str(error)
    else:
        raise AssertionError("found a GPU")


if __name__ == "__main__":
    no_driver()
    names_and_keywords()
    refusals()
    backend_calls()
