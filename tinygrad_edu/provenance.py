"""Finds the place in the learner's code that asked for an op, for error messages and pictures."""

import linecache
import os
import sys
from types import CodeType
from typing import TypeAlias

Site: TypeAlias = tuple[CodeType, int]
"""A function's code and the offset of an instruction in it. This is cheap to note, and decoded on demand."""


class _IsOurs(dict[str, bool]):
    """For each file's name, whether the file is in this package."""

    def __missing__(self, filename: str) -> bool:
        return self.setdefault(filename, filename.startswith(os.path.dirname(__file__) + os.sep))


_is_ours = _IsOurs()


def caller(skip: int = 1) -> Site:
    """The innermost call that is not in this package, at least `skip` calls up."""
    frame = sys._getframe(skip)
    while _is_ours[frame.f_code.co_filename] and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def describe(site: Site) -> str:
    """The site as text, such as `train.py, line 3: y = x * x`."""
    code, offset = site
    number = next((line for start, end, line in code.co_lines() if start <= offset < end), None) or 0
    text = linecache.getline(code.co_filename, number).strip()
    return f"{os.path.basename(code.co_filename)}, line {number}" + (f": {text}" if text else "")
