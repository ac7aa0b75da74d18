"""Turns a program into machine code for this CPU, in memory. Importing this loads LLVM."""

import ctypes
import functools
import itertools
import sys
import threading
from typing import NamedTuple

from llvmlite import binding as llvm

if llvm.llvm_version_info < (20,) or sys.implementation.name != "cpython" or sys.maxsize < 2**32:
    raise ImportError("Kernels need LLVM 20 or newer, and a 64-bit CPython.")

from tinygrad_edu.kernels import loops
from tinygrad_edu.kernels.tracing import Kernel, Program

llvm.check_jit_execution()
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Cpu(NamedTuple):
    """A processor, in LLVM's terms."""

    name: str
    features: str

    @property
    def register(self) -> int:
        """How many floats its vector registers hold."""
        return 16 if "+avx512f" in self.features else 8 if "+avx" in self.features else 4


host = Cpu(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
_lock, _numbers = threading.Lock(), itertools.count()


def kernel(program: Program, sizes: list[int]) -> Kernel:
    """The program as machine code that suits these sizes."""
    return _compile(program, loops.lanes_for(program, sizes, host.register), host)


@functools.cache
def _compile(program: Program, lanes: loops.Lanes, cpu: Cpu) -> Kernel:
    module = llvm.parse_assembly(loops.write(program, lanes), llvm.create_context())
    module.verify()
    with _lock:
        name = module.get_function("kernel").name = f"kernel{next(_numbers)}"
        engine = _engine(cpu)
        engine.add_module(module)
        engine.finalize_object()
        address = engine.get_function_address(name)
        engine.remove_module(module)  # the machine code stays
    return ctypes.CFUNCTYPE(None, ctypes.py_object)(address)


@functools.cache
def _engine(cpu: Cpu) -> llvm.ExecutionEngine:
    """The owner of the machine code."""
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(*cpu, jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), target)
