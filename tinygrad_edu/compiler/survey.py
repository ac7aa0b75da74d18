"""Finds the places that a step could get values from, by following the names in its code."""

from __future__ import annotations

import dis
import functools
import inspect
import os
import pickle
import random
import sysconfig
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tinygrad_edu.backend.generator import Generator, default_generator
from tinygrad_edu.compiler.guards import Look, Place, same
from tinygrad_edu.compiler.trees import PLAIN
from tinygrad_edu.nn.modules.module import Module
from tinygrad_edu.optim.lr_scheduler import LRScheduler
from tinygrad_edu.optim.optimizer import Optimizer
from tinygrad_edu.tensor import Tensor

MOST_ITEMS = 2000  # of all lists and dicts together; more are data, which would take too long to compare
_LIBRARIES = tuple(
    os.path.join(path, "")
    for path in (os.path.dirname(os.path.dirname(__file__)), *map(sysconfig.get_path, ("stdlib", "purelib")))
)
_ANY_NAME = {"getattr", "vars", "__dict__", "asdict", "astuple"}  # code with these can reach every attribute
_FOR_PEOPLE = ("__repr__", "__str__", "__eq__", "__hash__", "extra_repr")
_SCHEDULED = "it steps a learning-rate schedule. Call scheduler.step(), or set the rate, outside the step"
_SEEDED = "it seeds the random numbers. Call manual_seed outside the step"
_DRAWS = "it draws Python's or NumPy's random numbers. Draw with tinygrad_edu's rand and randint"
_ITERATES = "it advances an iterator or a counter with next(). Do that outside, and pass in the tensors"


class Survey:
    """All that a function names or is given, and the items, named attributes and functions inside that."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.places: dict[Place, None] = {}
        self.names: dict[Tensor, str] = {}
        self.arrays: list[Place] = []  # of NumPy, whose contents are too dear to compare without need
        self.readers: defaultdict[str, set[Any]] = defaultdict(set)  # the lines of code that read each word
        self._fixed: list[tuple[Callable[[], Any], Any, str]] = []  # what the step itself must not change
        self._words = {"training", "_forward_hooks", "_forward_pre_hooks", "__wrapped__"}
        self._unnamed: defaultdict[str, list[Place]] = defaultdict(list)  # attributes that wait for a mention
        self._optimizers: list[tuple[Optimizer, str]] = []
        self._has_iterator, self._items = False, 0
        self._queue = deque((value, name, name) for name, value in roots.items())
        self._queue += [(source, "", "") for source in (default_generator, random, np.random)]
        self._seen: dict[int, Any] = {}
        self._drain()
        for optimizer, name in self._optimizers:
            self._optimizer(optimizer, name)
            self._drain()

    def misdeed(self) -> str | None:
        """If the step has since changed something that a replay would leave alone and that matters, why."""
        if self._has_iterator and "next" in self._words:
            return _ITERATES
        return next((why for read, old, why in self._fixed if not same(read(), old)), None)

    def _watch(self, place: Place) -> None:
        self.places[place] = None
        self._queue.append((place.read(), place.name, place.word))

    def _watch_if_named(self, place: Place) -> None:
        if place.key in self._words or (self._words & _ANY_NAME and _is_simple(place.read())):
            self._watch(place)
        else:
            self._unnamed[place.key].append(place)

    def _forbid(self, read: Callable[[], Any], why: str) -> None:
        self._fixed.append((read, read(), why))

    def _drain(self) -> None:
        while self._queue:
            value, name, word = self._queue.popleft()
            if not isinstance(value, PLAIN) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._visit(value, name, word)

    def _visit(self, value: Any, name: str, word: str) -> None:
        if value is random or isinstance(value, random.Random):
            if not isinstance(value, random.SystemRandom):
                self._forbid(lambda: hash(value.getstate()), _DRAWS)
        elif value is np.random or isinstance(value, np.random.RandomState):
            self._forbid(lambda: pickle.dumps(value.get_state(legacy=False)), _DRAWS)
        elif isinstance(value, np.random.Generator):
            self._forbid(lambda: pickle.dumps(value.bit_generator.state), _DRAWS)
        elif isinstance(value, Generator):
            self._forbid(lambda: value._streams, _SEEDED)
        elif isinstance(value, np.ndarray):
            self.arrays.append(Place(Look.CONTENTS, value, None, name))
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, MethodType):
            self._queue += [(value.__func__, name, word), (value.__self__, "self", word)]
        elif isinstance(value, functools.partial):
            self._queue += [(part, name, word) for part in (value.func, *value.args, value.keywords)]
        elif isinstance(value, property | functools.cached_property):
            self._queue.append((value.fget if isinstance(value, property) else value.func, name, word))
        elif isinstance(value, type):
            self._class(value)
        elif not isinstance(value, ModuleType) or _is_learners(value):
            if isinstance(value, dict | list | tuple | set | deque):
                self._container(value, name, word)
            self._object(value, name)

    def _container(self, items: Any, name: str, word: str) -> None:
        if not isinstance(items, tuple):
            self.places[Place(Look.LENGTH, items, None, name, word)] = None
        if isinstance(items, set) or not items:
            return
        keys = list(items) if isinstance(items, dict) else range(len(items))
        if self._items + len(items) > MOST_ITEMS and not callable(items[keys[0]]):  # layers are never data
            return
        self._items += len(items)
        for key in keys:
            place = Place(Look.ITEM, items, key, f"{name}[{key!r}]", key if isinstance(key, str) else word)
            if isinstance(items, tuple):
                self._queue.append((place.read(), place.name, word))
            else:
                self._watch(place)

    def _object(self, value: Any, name: str) -> None:
        self._queue.append((type(value), name, ""))
        self._has_iterator |= isinstance(value, Iterator)
        fields = getattr(value, "__dict__", {})
        skipped: tuple[str, ...] = ()
        if isinstance(value, Tensor):
            self.names.setdefault(value, value.name or name)
            self.places[Place(Look.ATTRIBUTE, value, "_requires_grad", f"{name}.requires_grad")] = None
            self._queue.append((value._hooks, f"a hook of {name}", ""))
            skipped = ("_name", "_hooks")
        elif isinstance(value, Optimizer):
            self._optimizers.append((value, name))
            skipped = ("state", "param_groups", "_packs")
        elif isinstance(value, LRScheduler):
            self._forbid(lambda: value.last_epoch, _SCHEDULED)
        elif isinstance(value, Module):
            for path, tensor in Module.state_dict(value, keep_vars=True).items():
                self.names.setdefault(tensor, path)
            skipped = ("_roles", "_unsaved")
        if hasattr(value, "__dict__") and not isinstance(value, Tensor | ModuleType):
            self.places[Place(Look.LENGTH, fields, None, name)] = None
        for key, field in list(fields.items()):
            if key not in skipped and not (isinstance(value, ModuleType) and key.startswith("__")):
                place = Place(Look.ITEM, fields, key, f"{name}.{key}", key)
                (self._watch if _is_used_unnamed(value, field) else self._watch_if_named)(place)
        for cls in type(value).__mro__ if not isinstance(value, Tensor) else ():
            for key, member in vars(cls).items() if "__slots__" in vars(cls) else ():
                if inspect.ismemberdescriptor(member):
                    self._watch_if_named(Place(Look.ATTRIBUTE, value, key, f"{name}.{key}", key))

    def _class(self, cls: type) -> None:
        libraries = [base for base in cls.__mro__ if not _is_learners(base)]
        for base in cls.__mro__:
            for key, member in list(vars(base).items()) if base not in libraries else ():
                place = Place(Look.ATTRIBUTE, base, key, f"{base.__name__}.{key}", key)
                if key in _FOR_PEOPLE or not key.isidentifier():
                    continue
                if key.startswith("__") and key.endswith("__"):
                    if isinstance(member, FunctionType):  # Python calls it, with no mention of its name
                        self._queue.append((member, key, key))
                elif any(key in vars(library) for library in libraries):  # as `forward` and `backward` are
                    self._watch(place)
                else:
                    self._watch_if_named(place)

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        learners = not code.co_filename.startswith(_LIBRARIES)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            place = Place(Look.ATTRIBUTE, cell, "cell_contents", name, name)
            if learners or callable(place.read()):  # a decorator's wrapped function
                self._watch(place)
        if not learners:
            return
        for word, action, line in _mentions(code):
            if action.endswith("GLOBAL") and word in function.__globals__:
                self._watch(Place(Look.ITEM, function.__globals__, word, word, word))
            if action.startswith("LOAD"):
                self.readers[word].add((code, line))
            elif function.__name__ == "__init__":
                continue
            self._words.add(word)
            for key in list(self._unnamed) if word in _ANY_NAME else [word]:
                for place in self._unnamed.pop(key, ()):
                    self._watch_if_named(place)
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._queue.append((value, f"a default of {function.__name__}", ""))
        if vars(function):
            self._object(function, function.__name__)

    def _optimizer(self, optimizer: Optimizer, name: str) -> None:
        # Ours ask for the learning rate and the step count on each call. Other code makes them constants.
        live = "param_groups" not in self._words
        places = [
            Place(Look.ITEM, vars(optimizer), key, f"{name}.{key}") for key in ("state", "param_groups")
        ]
        places += [Place(Look.LENGTH, place.read(), None, place.name) for place in places]
        for i, group in enumerate(optimizer.param_groups):
            places.append(Place(Look.ITEM, optimizer.param_groups, i, f"{name}.param_groups"))
            for key in group:
                if not (live and key == "lr"):
                    self._watch(Place(Look.ITEM, group, key, f"{name}'s {key}", key))
            self._forbid(functools.partial(group.get, "lr"), _SCHEDULED)
        for p, state in optimizer.state.items():
            places.append(Place(Look.ITEM, optimizer.state, p, f"{name}.state"))
            for key, value in state.items() if isinstance(state, dict) else ():
                if isinstance(value, Tensor):
                    self.names.setdefault(value, f"{self.names.get(p, 'parameter')} {key}")
                if isinstance(value, Tensor) or not optimizer._packs:
                    places.append(Place(Look.ITEM, state, key, f"{name}'s {key}", key))
        for _, packs, idle in optimizer._packs.values():
            counting = [pack for pack in packs + idle if len(pack.states) > 1 and "step" in pack.states[0]]
            places += [Place(Look.ATTRIBUTE, pack, "is_in_step", f"{name}'s step") for pack in counting]
        self.places |= dict.fromkeys(places)


@functools.lru_cache(256)
def _mentions(code: CodeType) -> list[tuple[str, str, int | None]]:
    """Each word that a function or its lambdas name, with the instruction and the line that does so."""
    found = []
    for instruction in dis.get_instructions(code):
        word, action = instruction.argval, instruction.opname
        if isinstance(word, CodeType):
            found += _mentions(word)
        elif isinstance(word, str) and "FAST" not in action and "CLOSURE" not in action:
            found.append((word, action, instruction.positions and instruction.positions.lineno))
    return found


def _is_used_unnamed(owner: Any, field: Any) -> bool:
    """A module reaches its layers and tensors by itself, and the code of our own layers is not read."""
    if not isinstance(owner, Module):
        return False
    is_ours = any(cls not in Module.__mro__ and not _is_learners(cls) for cls in type(owner).__mro__)
    return is_ours or isinstance(field, Module | Tensor)


def _is_simple(value: Any) -> bool:
    """Whether following it could not lead all through some library's objects."""
    return isinstance(value, (*PLAIN, Tensor, Module, tuple)) or _is_learners(type(value))


def _is_learners(thing: ModuleType | type) -> bool:
    """Whether a module or a class is the learner's own, and not from a library."""
    module = inspect.getmodule(thing)
    path = getattr(module, "__file__", None)
    return getattr(module, "__name__", "__main__") == "__main__" or bool(
        path and not path.startswith(_LIBRARIES)
    )
