"""A model as a tree: which attributes of a module are parameters, buffers and submodules."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from tinygrad_edu.errors import unsupported
from tinygrad_edu.nn.parameter import Parameter
from tinygrad_edu.tensor import Tensor

if TYPE_CHECKING:
    from tinygrad_edu.nn.modules.module import Module

Role: TypeAlias = Literal["parameter", "buffer", "module"]

_PLAIN = (list, tuple, set, dict)
_SEARCHED = 256  # entries of a plain container; one with no layer among its first so many holds data


class Tree:
    """The half of Module that keeps track of its members. They are ordinary attributes, with a role noted."""

    _roles: dict[str, Role]
    _unsaved: frozenset[str] = frozenset()  # the buffers that `state_dict` leaves out

    def __init__(self) -> None:
        vars(self).setdefault("_roles", {})

    def __setattr__(self, name: str, value: Any) -> None:
        role = vars(self).get("_roles", {}).get(name)
        if isinstance(value, Parameter):
            self._register("parameter", name, value)
        elif isinstance(value, Tree) and role != "parameter":
            self._register("module", name, value)
        elif role is not None:
            self._register(role, name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._roles.pop(name, None)

    def _register(self, role: Role, name: str, value: Any) -> None:
        if "_roles" not in vars(self):
            raise AttributeError(
                f"cannot assign {role} {name!r} before Module.__init__() call. Start "
                f"{type(self).__name__}.__init__ with super().__init__()."
            )
        if value is not None and not isinstance(value, _TYPES[role]):
            raise TypeError(f"cannot assign a {type(value).__name__} as {role} {name!r}. {_MENDS[role]}")
        if self._roles.get(name, role) != role:
            del self._roles[name]
        self._roles[name] = role
        vars(self)[name] = value

    def _register_new(self, role: Role, name: str, value: Any) -> None:
        if not isinstance(name, str):
            raise TypeError(f"The name of a {role} must be a string, not {name!r}.")
        if not name or "." in name:
            raise KeyError(f"The name of a {role} must not be empty or contain '.', but got {name!r}.")
        if hasattr(self, name) and vars(self).get("_roles", {}).get(name) != role:
            raise KeyError(f"attribute {name!r} already exists. Choose another name for the {role}.")
        self._register(role, name, value)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. Assigning a Parameter to an attribute does the same."""
        self._register_new("parameter", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained, but moves with `to` and, if `persistent`, is in `state_dict`."""
        self._register_new("buffer", name, tensor)
        self._unsaved = self._unsaved - {name} if persistent else self._unsaved | {name}

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule. Assigning a Module to an attribute does the same."""
        self._register_new("module", name, module)

    register_module = add_module

    def _own(self, role: Role) -> dict[str, Any]:
        """This module's own members of one role, in the order in which they were added."""
        values = vars(self)
        return {n: values[n] for n, r in self._roles.items() if r == role and values[n] is not None}

    @property
    def _modules(self) -> Members:
        return Members(self, "module")

    @property
    def _parameters(self) -> Members:
        return Members(self, "parameter")

    @property
    def _buffers(self) -> Members:
        return Members(self, "buffer")

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, each once, with their names."""
        seen = set()
        for name, child in self._own("module").items():
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The direct submodules, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their paths, such as "blocks.0.attention"."""
        seen = set(map(id, memo or ()))
        waiting: list[tuple[str, Any]] = [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if not (remove_duplicate and id(module) in seen):
                seen.add(id(module))
                yield path, module
                for name, child in reversed(module._own("module").items()):
                    waiting.append((f"{path}.{name}" if path else name, child))

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Module:
        """The module at a path such as "blocks.0.attention"."""
        for path, module in self.named_modules(remove_duplicate=False):
            if path == target:
                return module
        raise AttributeError(
            f"{type(self).__name__} has no submodule {target!r}. named_modules() lists them."
        )

    def _named(
        self, role: Role, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        for path, module in self.named_modules(None, prefix, remove_duplicate):
            for name, tensor in module._own(role).items():
                if not (remove_duplicate and id(tensor) in seen):
                    seen.add(id(tensor))
                    yield f"{path}.{name}" if path else name, tensor
            if not recurse:
                return

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their paths, such as "0.weight"."""
        if recurse:
            self._refuse_unregistered()
        return self._named("parameter", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters of this module and all below it, each once: what an optimizer takes."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their paths, such as "1.running_mean"."""
        return self._named("buffer", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers of this module and all below it, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _refuse_unregistered(self) -> None:
        """Raise if weights that want gradients are kept only in a plain list, tuple, set or dict."""
        suspects = [
            (module, name, member)
            for module in self.modules()
            for name, value in vars(module).items()
            if isinstance(value, _PLAIN) and value is not module._roles
            for member in _members_in(value)
        ]
        known = {id(p) for _, p in self._named("parameter")} if suspects else set()
        for module, name, member in suspects:
            is_layer = isinstance(member, Tree)
            if is_layer and any(below is self for below in member.modules()):
                continue  # a way back up to the model that this module is a part of
            weights = [p for _, p in member._named("parameter")] if is_layer else [member]
            if any(p.requires_grad and id(p) not in known for p in weights):
                held = getattr(module, name)
                mend = (
                    "nn.ModuleList([...]) or nn.ModuleDict({...})" if is_layer else "nn.ParameterList([...])"
                )
                raise RuntimeError(
                    f"{type(module).__name__}.{name} keeps a {type(member).__name__} in a plain "
                    f"{type(held).__name__}, where parameters() cannot find it, so it would never train. "
                    f"Write self.{name} = {mend}."
                )

    if not TYPE_CHECKING:  # hidden, so that a type checker still reports a misspelt name

        def __getattr__(self, name: str) -> Any:
            if name == "_roles":
                raise AttributeError(f"{type(self).__name__}.__init__ must start with super().__init__().")
            if isinstance(member := getattr(type(self), name, None), property):
                return member.__get__(self)  # the property itself failed: show its error, not ours
            unsupported(f"{type(self).__name__!r} object", name)


_TYPES = {"parameter": Parameter, "buffer": Tensor, "module": Tree}
_MENDS = {
    "parameter": "Wrap it in nn.Parameter(...), or change the old values with copy_ inside no_grad().",
    "buffer": "A buffer must be a tensor or None.",
    "module": "It must be a Module or None: an instance such as nn.ReLU(), not a class or a function.",
}


def _members_in(container: Any) -> list[Any]:
    """The modules and parameters in a plain container, and in those nested in it."""
    entries = [container]
    for entry in entries:
        if isinstance(entry, _PLAIN):
            inner = entry.values() if isinstance(entry, dict) else entry
            entries += [value for _, value in zip(range(_SEARCHED - len(entries)), inner)]
    return [entry for entry in entries if isinstance(entry, Tree | Parameter)]


class Members(MutableMapping[str, Any]):
    """A module's members of one role as a live dict, for course code that uses `_modules`."""

    def __init__(self, owner: Tree, role: Role) -> None:
        self._owner, self._role = owner, role

    def __getitem__(self, name: str) -> Any:
        if self._owner._roles.get(name) != self._role:
            raise KeyError(name)
        return vars(self._owner)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._owner._register(self._role, name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self._owner, name)

    def __iter__(self) -> Iterator[str]:
        return iter([name for name, role in self._owner._roles.items() if role == self._role])

    def __len__(self) -> int:
        return [*self._owner._roles.values()].count(self._role)

    def __repr__(self) -> str:
        return repr(dict(self))
