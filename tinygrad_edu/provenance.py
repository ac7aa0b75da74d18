"""Finds the place in the learner's code that asked for an op, for error messages and pictures."""

import linecache
import os
import sys
from types import CodeType
from typing import TypeAlias

Site: TypeAlias = tuple[CodeType, int]
"""A function's code and the offset of an instruction in it. This is cheap to note, and decoded on demand."""

_PACKAGE = os.path.dirname(__file__) + os.sep
_ours: set[str] = set()  # the files of this package that have been met so far


def caller(skip: int = 1) -> Site:
    """The innermost call that is not in this package, at least `skip` calls up."""
    frame = sys._getframe(skip)
    while True:
        code = frame.f_code
        if code.co_filename not in _ours:
            if not code.co_filename.startswith(_PACKAGE):
                break
            _ours.add(code.co_filename)
        if (outer := frame.f_back) is None:
            break
        frame = outer
    return code, frame.f_lasti


def describe(site: Site) -> str:
    """The site as text, such as `train.py, line 3: y = x * x`."""
    code, offset = site
    number = next((line for start, end, line in code.co_lines() if start <= offset < end), None) or 0
    text = linecache.getline(code.co_filename, number).strip()
    return f"{os.path.basename(code.co_filename)}, line {number}" + (f": {text}" if text else "")
