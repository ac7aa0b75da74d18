import pytest

from tinygrad_edu import kernels
from tinygrad_edu.kernels import launching, machine


@pytest.fixture(autouse=True)
def launches(monkeypatch):
    """Turns kernels on, and lists the programs that run."""
    ran, compiled = [], machine.kernel

    def counted(program, sizes):
        kernel = compiled(program, sizes)
        return lambda arguments: (ran.append(program), kernel(arguments))

    monkeypatch.setattr(kernels, "enabled", True)
    monkeypatch.setattr(machine, "kernel", counted)
    launching.launcher.cache_clear()
    yield ran
    launching.launcher.cache_clear()


@pytest.fixture(params=[4, 8, 16], ids=lambda n: f"{n}-lanes")
def register(request, monkeypatch):
    """Has the loops written as for CPUs with registers of each width. Every CPU can run them all."""
    monkeypatch.setattr(machine.Cpu, "register", request.param)
