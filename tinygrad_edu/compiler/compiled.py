"""The function that `compile` returns: it finds a program for each call, or traces one."""

from __future__ import annotations

import functools
import inspect
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar

from tinygrad_edu.backend import Array, devices, dtypes, routing
from tinygrad_edu.compiler.guards import Guard, Place
from tinygrad_edu.compiler.ir import Unreplayable
from tinygrad_edu.compiler.program import Program
from tinygrad_edu.compiler.tracing import Trace
from tinygrad_edu.compiler.trees import PLAIN, map_leaves
from tinygrad_edu.graph import mode
from tinygrad_edu.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")

MOST_VARIANTS = 8
_MOST_TRACES = 3  # for one variant; the first may differ from the rest, as it sets things up
_PATIENCE = 16  # calls that find no variant, after which tracing is tried ever more rarely
_ESCAPES = (
    "a tensor that it makes is kept outside it, as in a list or an attribute. Return the tensor, or write it "
    "into an existing one with copy_"
)
_DIFFERS = (
    "it does something else each time that it runs, as with NumPy's random numbers or a counter. Draw with "
    "tinygrad_edu's rand and randint, and pass what changes as a tensor"
)


class CompileWarning(UserWarning):
    """A compiled step has to run eagerly. Its results are still right."""


@dataclass(eq=False)
class _Variant:
    """What is known of the step for one kind of arguments and one state of all that it names."""

    key: Any
    guard: Guard
    program: Program | None  # None if the step has to run eagerly
    signature: Any = None  # of the last trace, until a second one has confirmed it
    traces: int = 1


class Compiled(Generic[P, R]):
    """A function that is traced twice and from then on replayed."""

    def __init__(self, function: Callable[P, R], fused: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fused = function, fused
        self._variants: list[_Variant] = []  # the one that was used last comes first
        self._misses = 0
        self._after_trace = Guard({})  # how the last trace left things
        self._counters: set[Place] = set()  # what only the step itself changes, and so no trace depends on
        self._warned: set[str] = set()
        self._lock = threading.RLock()  # a program's buffers serve one call at a time

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name == "source":
            raise AttributeError(
                "The step has no program yet: call it first. One that runs eagerly has none."
            )
        return getattr(object.__getattribute__(self, "_function"), name)  # such as a module's `parameters`

    @property
    def source(self) -> str:
        """The program for the latest call, as plain NumPy."""
        if not self._variants or self._variants[0].program is None:
            raise AttributeError("source")
        return self._variants[0].program.source

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if mode.on_op or mode.on_step:  # anomaly detection, or another trace, has to see each op
            return self._function(*args, **kwargs)
        tensors: list[Tensor] = []
        key = [_describe(arg, tensors) for arg in args]
        key += (kwargs and _describe(kwargs, tensors), mode.grad_enabled, dtypes.default, devices.default)
        for tensor in tensors:
            if not tensor.array.flags.c_contiguous:
                return self._call_on_copies(args, kwargs)
        with self._lock:
            for variant in self._variants:
                if variant.key != key or not variant.guard.holds():
                    continue
                program = variant.program
                inputs = tensors if program is None else program.fetch(tensors)
                if inputs is None:
                    continue
                if variant is not self._variants[0]:
                    self._variants.remove(variant)
                    self._variants.insert(0, variant)
                if variant.signature is not None:
                    return self._trace(args, kwargs, key, tensors, variant)
                if program is None or program.shares_written_memory(inputs):
                    return self._function(*args, **kwargs)
                self._misses -= self._misses > 0
                result: R = program.run(inputs)
                return result
            self._misses += 1
            if self._misses > _PATIENCE and self._misses.bit_count() > 1:
                self._warn_of_changes(key)
                return self._function(*args, **kwargs)
            return self._trace(args, kwargs, key, tensors, None)

    def _call_on_copies(self, args: Any, kwargs: Any) -> R:
        """Programs take contiguous arrays."""
        pairs: dict[int, tuple[Tensor, Tensor]] = {}

        def dense(value: Any) -> Any:
            if not _is_data(value) or value.is_contiguous():
                return value
            return pairs.setdefault(id(value), (value, value.contiguous()))[1]

        args, kwargs = map_leaves(dense, (args, kwargs))
        result = self(*args, **kwargs)
        for original, copy in pairs.values():
            if copy._memory().version:
                original.copy_(copy)
        return result

    def _trace(self, args: Any, kwargs: Any, key: Any, tensors: list[Tensor], earlier: _Variant | None) -> R:
        roots, names = self._roots(args, kwargs)

        def call(stand_ins: list[Tensor]) -> R:
            new_args, new_kwargs = _with_tensors((args, kwargs), stand_ins)
            return self._function(*new_args, **new_kwargs)

        before, trace = Guard(roots), Trace()
        from_outside = self._after_trace.changes()
        result: R = trace.run(call, tensors)
        if self._variants:
            self._counters |= before.changes().keys() - from_outside.keys()
        self._counters -= from_outside.keys()
        guard, self._after_trace = Guard(roots), Guard(roots)
        traces = 1 if earlier is None else earlier.traces + 1
        variant = _Variant(key, guard, None, traces=traces)
        try:
            if problem := trace.problem or before.misdeed():
                raise Unreplayable(problem)
            confirmed = earlier is not None and earlier.signature == trace.signature and not trace.escaped
            if not confirmed and traces >= (2 if trace.escaped else _MOST_TRACES):
                raise Unreplayable(_ESCAPES if trace.escaped else _DIFFERS)
            trace.labels.finish(guard.names, names)
            program = Program(trace)
            rebound = {id(slot.tensor) for slot in trace.writes if slot.field == "array"}
            for number, (tensor, _) in trace.captured.items():
                guard.watch_tensor(tensor, memory=number not in rebound)
            if trace.digests:
                guard.watch_arrays()
            if confirmed:
                program.build(trace, self._fused)
            else:
                variant.signature = trace.signature
            variant.program = program
        except Unreplayable as problem:
            variant.guard = guard = Guard(roots)
            guard.ignore(before.changes().keys())
            self._warn(str(problem))
        self._variants = [variant, *(v for v in self._variants if v is not earlier)][:MOST_VARIANTS]
        for known in self._variants:
            known.guard.ignore(self._counters)
        return result

    def _roots(self, args: Any, kwargs: Any) -> tuple[dict[str, Any], list[str]]:
        """What to watch, by name, and the names of the tensor arguments."""
        function = getattr(self._function, "forward", self._function)
        try:
            known = [
                p.name for p in inspect.signature(function).parameters.values() if p.kind < p.VAR_POSITIONAL
            ]
        except ValueError:
            known = []
        roots: dict[str, Any] = {self._name: self._function}
        names: list[str] = []

        def note(name: str, leaf: Any) -> None:
            if _is_data(leaf):
                names.append(name)
            elif not isinstance(leaf, PLAIN):
                roots[name if name not in roots else f"{name} {len(roots)}"] = leaf

        for name, value in [*zip(known + ["argument"] * len(args), args), *kwargs.items()]:
            map_leaves(functools.partial(note, name), value)
        return roots, names

    @property
    def _name(self) -> str:
        return str(getattr(self._function, "__name__", type(self._function).__name__))

    def _warn_of_changes(self, key: Any) -> None:
        if self._misses == _PATIENCE + 1:
            alike = [variant for variant in self._variants if variant.key == key]
            changed = [*alike[0].guard.changes().values(), "a tensor's .data"] if alike else ["an argument"]
            self._warn(
                f"{changed[0]} keeps changing, and each change needs a new trace. Pass it as a tensor of a "
                "fixed shape that does not require grad, or keep it out of the step"
            )

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warnings.warn(f"compile: {self._name} runs eagerly, because {problem}.", CompileWarning, 4)


def _is_data(value: Any) -> bool:
    """A tensor argument is data, unless it requires grad: then it is known by identity, like a parameter."""
    return isinstance(value, Tensor) and not value.requires_grad


def _describe(value: Any, tensors: list[Tensor]) -> Any:
    """What a program assumes of an argument. Its tensors are added to `tensors`."""
    if isinstance(value, Tensor) and not value.requires_grad:
        if not value.array.shape:
            value._memory()
        tensors.append(value)
        array: Array = value.array
        return (
            array.shape,
            array.dtype,
            type(array) if isinstance(array, routing.HOST_TYPES) else routing.gpu().tf32,
        )
    if type(value) is dict:
        return dict, [(name, _describe(item, tensors)) for name, item in value.items()]
    if type(value) is list or isinstance(value, tuple):
        return type(value), [_describe(item, tensors) for item in value]
    return (type(value), repr(value)) if isinstance(value, PLAIN) else id(value)


def _with_tensors(tree: Any, stand_ins: list[Tensor]) -> Any:
    """The arguments with other tensors. A list or dict with no tensor in it is handed on as it is."""
    supply = iter(stand_ins)

    def swap(value: Any) -> Any:
        found: list[Tensor] = []
        _describe(value, found)
        return map_leaves(lambda leaf: next(supply) if _is_data(leaf) else leaf, value) if found else value

    args, kwargs = tree
    return [swap(arg) for arg in args], {name: swap(arg) for name, arg in kwargs.items()}
