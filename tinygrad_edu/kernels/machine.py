"""Turns a program into machine code for this CPU, in memory. Importing this loads LLVM."""

import ctypes
import functools
import sys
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
_engines: list[llvm.ExecutionEngine] = []  # they own the machine code


def kernel(program: Program, sizes: list[int]) -> Kernel:
    """The program as machine code that suits these sizes."""
    return _compile(program, loops.lanes_for(program, sizes, host.register), host)


@functools.cache
def _compile(program: Program, lanes: loops.Lanes, cpu: Cpu) -> Kernel:
    target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(*cpu, jit=True)
    module = llvm.parse_assembly(loops.write(program, lanes), llvm.create_context())
    module.verify()
    engine = llvm.create_mcjit_compiler(module, target)
    engine.finalize_object()
    _engines.append(engine)
    return ctypes.CFUNCTYPE(None, ctypes.py_object)(engine.get_function_address("kernel"))
