"""Watches what a trace took for granted, with comparisons cheap enough to make on every call."""

from __future__ import annotations

import functools
import inspect
import os
import sysconfig
from collections.abc import Iterator, Set
from operator import call, getitem, is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinygrad_edu.backend.generator import Generator, default_generator
from tinygrad_edu.compiler.trees import PLAIN
from tinygrad_edu.nn.modules.module import Module
from tinygrad_edu.optim.lr_scheduler import LRScheduler
from tinygrad_edu.optim.optimizer import Optimizer
from tinygrad_edu.tensor import Tensor

_LIBRARIES = tuple(
    os.path.join(path, "")
    for path in (os.path.dirname(os.path.dirname(__file__)), *map(sysconfig.get_path, ("stdlib", "purelib")))
)
Place: TypeAlias = tuple[int, Any]
_MISSING = object()
_SCHEDULED = "it steps a learning-rate schedule. Call scheduler.step(), or set the rate, outside the step"
_SEEDED = "it seeds the random numbers. Call manual_seed outside the step"


class _Attributes:
    """An object's attributes as items, for those that are not kept in a dict."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self.owner, name)
        except (AttributeError, ValueError):  # the latter from an empty cell
            return _MISSING


class Guard:
    """A snapshot of all that a function names or is given, and of what lies one level inside.

    Functions, modules and optimizers that it finds are followed in turn.
    """

    def __init__(self, roots: dict[str, Any]) -> None:
        self.names: dict[Tensor, str] = {}
        self._entries: list[tuple[Any, Any, str]] = []  # container, key, name
        self._sized: list[tuple[Any, str]] = []
        self._forbidden: list[tuple[Any, Any, Any, str]] = []  # what the step itself must not change
        self._arrays: list[tuple[np.ndarray[Any, Any], str]] = []
        self._values: list[Any] = []
        self._lengths: list[int] = []
        self._contents: list[bytes] = []
        self._tensors: list[tuple[Tensor, Any, bool, int]] = []
        self._depths: dict[int, tuple[Any, int]] = {}
        self._optimizers: list[tuple[Optimizer, str]] = []
        self._words: set[str] = set()
        self._forbid(vars(default_generator), "_streams", _SEEDED)
        for name, value in roots.items():
            self._follow(value, name, 1)
        for optimizer, name in self._optimizers:
            self._optimizer(optimizer, name)
        self._snapshot()

    # Comparing

    def holds(self) -> bool:
        """Whether everything is as it was."""
        for tensor, array, requires_grad, hooks in self._tensors:
            if tensor._requires_grad is not requires_grad or (
                array is not None and tensor.array is not array
            ):
                return False
            if (hooks or tensor._hooks) and _hook_keys(tensor) != hooks:
                return False
        try:
            same = all(map(is_, map(call, self._getters, self._owners, self._keys), self._values))
        except (LookupError, AttributeError, ValueError):
            same = False
        if same and [*map(len, self._collections)] == self._lengths and not self._contents:
            return True
        return not self.changes()

    def changes(self) -> dict[Place, str]:
        """What is not as it was, with its name. An equal number in place of another is no change."""
        changed = {}
        for (container, key, name), old in zip(self._entries, self._values):
            if not _same(_item(container, key), old):
                changed[_place(container, key)] = name
        for (container, name), length in zip(self._sized, self._lengths):
            if len(container) != length:
                changed[_place(container, len)] = name
        for (array, name), content in zip(self._arrays, self._contents):
            if array.tobytes() != content:
                changed[_place(array, None)] = name
        return changed

    def misdeed(self) -> str | None:
        """If the step has changed something that a replay would leave alone and that matters, why."""
        return next((why for box, key, old, why in self._forbidden if not _same(_item(box, key), old)), None)

    def ignore(self, places: Set[Place]) -> None:
        """Stop watching these, such as a counter that the step itself keeps."""
        kept = [i for i, entry in enumerate(self._entries) if _place(*entry[:2]) not in places]
        sized = [i for i, entry in enumerate(self._sized) if _place(entry[0], len) not in places]
        values, lengths = [self._values[i] for i in kept], [self._lengths[i] for i in sized]
        self._entries, self._sized = [self._entries[i] for i in kept], [self._sized[i] for i in sized]
        self._snapshot()
        self._values, self._lengths = values, lengths

    def watch_tensor(self, tensor: Tensor, memory: bool) -> None:
        """Watch `requires_grad`, the hooks and, with `memory`, that the tensor keeps its array."""
        self._tensors.append(
            (tensor, tensor.array if memory else None, tensor._requires_grad, _hook_keys(tensor))
        )

    def watch_arrays(self) -> None:
        """Watch the contents of the NumPy arrays too, for a step that copies data into tensors."""
        self._contents = [array.tobytes() for array, _ in self._arrays]

    def _snapshot(self) -> None:
        containers = [container for container, _, _ in self._entries]
        self._getters = [getattr if isinstance(box, _Attributes) else getitem for box in containers]
        self._owners = [box.owner if isinstance(box, _Attributes) else box for box in containers]
        self._keys = [key for _, key, _ in self._entries]
        self._values = [*map(_item, containers, self._keys)]
        self._collections = [container for container, _ in self._sized]
        self._lengths = [*map(len, self._collections)]

    # Finding what to watch

    def _watch(self, container: Any, key: Any, name: str, depth: int) -> None:
        if not isinstance(container, tuple):
            self._entries.append((container, key, name))
        self._follow(container[key], name, depth)

    def _forbid(self, container: Any, key: Any, why: str) -> None:
        self._forbidden.append((container, key, container[key], why))

    def _follow(self, value: Any, name: str, depth: int) -> None:
        """Watch what lies up to `depth` levels inside a value."""
        if isinstance(value, PLAIN) or self._depths.get(id(value), (None, -1))[1] >= depth:
            return
        known = id(value) in self._depths
        self._depths[id(value)] = value, depth
        if isinstance(value, dict | list | tuple):
            self._container(value, name, depth)
        elif not callable(value) and not isinstance(value, _OPAQUE):
            self._object(value, name, depth)
        elif not known:
            self._special(value, name)

    def _special(self, value: Any, name: str) -> None:
        if isinstance(value, Tensor):
            self.names.setdefault(value, value.name or name)
        elif isinstance(value, np.ndarray):
            self._arrays.append((value, name))
        elif isinstance(value, Optimizer):
            self._optimizers.append((value, name))
            self._follow(type(value), name, 1)
        elif isinstance(value, LRScheduler):
            self._forbid(vars(value), "last_epoch", _SCHEDULED)
        elif isinstance(value, Generator):
            self._forbid(vars(value), "_streams", _SEEDED)
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType):
            self._follow([value.__func__, value.__self__], name, 2)
        elif isinstance(value, functools.partial):
            self._follow([value.func, *value.args, *value.keywords.values()], name, 2)
        elif isinstance(value, type):
            self._class(value)
        elif isinstance(value, Module):
            for path, tensor in value.state_dict(keep_vars=True).items():
                self.names.setdefault(tensor, path)
            self._object(value, name, 2)
        elif hasattr(value, "__wrapped__"):
            self._follow(value.__wrapped__, name, 1)
        elif not isinstance(value, ModuleType):
            self._object(value, name, 2)

    def _container(self, items: dict[Any, Any] | list[Any] | tuple[Any, ...], name: str, depth: int) -> None:
        keys = list(items) if isinstance(items, dict) else range(len(items))
        if (
            not depth
            and not (keys and isinstance(items[keys[0]], Optimizer))
            and not (keys and callable(items[keys[0]]))
        ):
            return  # but a list of layers is followed at any depth
        if not isinstance(items, tuple):
            self._sized.append((items, name))
        for key in keys:
            self._watch(items, key, f"{name}[{key!r}]", max(0, depth - 1))

    def _object(self, value: Any, name: str, depth: int) -> None:
        self._follow(type(value), name, 1)
        if not depth:
            return
        fields = getattr(value, "__dict__", None)
        if fields is not None:
            self._sized.append((fields, name))
            for key in list(fields):
                self._watch(fields, key, f"{name}.{key}", depth - 1)
        for cls in type(value).__mro__:
            for key, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                if inspect.ismemberdescriptor(member):
                    self._watch(_Attributes(value), key, f"{name}.{key}", depth - 1)

    def _class(self, cls: type) -> None:
        for base in cls.__mro__:
            if _is_learners(inspect.getmodule(base)):
                for key, member in vars(base).items():
                    code = getattr(member, "fget", None) or getattr(member, "__func__", member)
                    if isinstance(code, FunctionType):
                        self._follow(code, key, 1)
                    elif not key.startswith("_") or not key.endswith("_"):
                        self._watch(_Attributes(base), key, f"{base.__name__}.{key}", 0)

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        learners = not code.co_filename.startswith(_LIBRARIES)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            if learners or callable(_Attributes(cell)["cell_contents"]):  # a decorator's wrapped function
                self._watch(_Attributes(cell), "cell_contents", name, 1)
        if not learners:
            return
        words = set(_words(code))
        self._words |= words
        for name in sorted(words & function.__globals__.keys()):
            self._watch(function.__globals__, name, name, 1)
        named = [function.__globals__.get(word) for word in sorted(words)]
        for value in named + [_Attributes(cell)["cell_contents"] for cell in function.__closure__ or ()]:
            if isinstance(value, ModuleType) and _is_learners(value):
                for name in sorted(words & vars(value).keys()):
                    self._watch(vars(value), name, f"{value.__name__}.{name}", 1)
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._follow(value, f"a default of {function.__name__}", 1)

    def _optimizer(self, optimizer: Optimizer, name: str) -> None:
        # Ours ask for the learning rate and the step count on each call. Other code makes them constants.
        live = type(optimizer).step is Optimizer.step and "param_groups" not in self._words
        for key in list(vars(optimizer)):
            if key != "defaults":
                self._entries.append((vars(optimizer), key, f"{name}.{key}"))
        self._sized += [(optimizer.param_groups, f"{name}.param_groups"), (optimizer.state, f"{name}.state")]
        for group in optimizer.param_groups:
            self._sized.append((group["params"], f"{name}'s parameters"))
            self._entries += [(group, key, f"{name}'s {key}") for key in group if not (live and key == "lr")]
            if "lr" in group:
                self._forbid(group, "lr", _SCHEDULED)
        for p, state in optimizer.state.items():
            self._entries.append((optimizer.state, p, f"{name}.state"))
            for key, value in state.items():
                if isinstance(value, Tensor):
                    self._entries.append((state, key, f"{name}'s {key}"))
                    self.names.setdefault(value, f"{self.names.get(p, 'parameter')} {key}")


_OPAQUE = (Tensor, np.ndarray, Optimizer, LRScheduler, Generator, ModuleType)


def _hook_keys(tensor: Tensor) -> int:
    return hash(tuple(tensor._hooks)) if tensor._hooks else 0


def _place(container: Any, key: Any) -> Place:
    owner = container.owner if isinstance(container, _Attributes) else container
    return id(owner), key if isinstance(key, PLAIN) else id(key)


def _item(container: Any, key: Any) -> Any:
    try:
        return container[key]
    except LookupError:
        return _MISSING


def _same(new: Any, old: Any) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if type(new) is tuple:
        return len(new) == len(old) and all(map(_same, new, old))
    return isinstance(new, PLAIN) and repr(new) == repr(old)


def _words(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function names, its lambdas and comprehensions included."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words(constant)


def _is_learners(module: ModuleType | None) -> bool:
    path = getattr(module, "__file__", None)
    return getattr(module, "__name__", "__main__") == "__main__" or bool(
        path and not path.startswith(_LIBRARIES)
    )
