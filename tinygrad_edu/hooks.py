"""The handle that registering a hook returns."""

import itertools
from typing import Any, Self

_keys = itertools.count()


class RemovableHandle:
    """Adds `hook` to `hooks`. Call `remove()`, or leave a `with` block, to take it out again."""

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self._hooks, self._key = hooks, next(_keys)
        hooks[self._key] = hook

    def remove(self) -> None:
        """Stop calling the hook."""
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
