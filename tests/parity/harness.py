"""Runs one piece of source under both libraries, and compares what comes out."""

import ast
import copy
import functools
import math
import pickle
import warnings
import zlib

import numpy as np
import torch

import tinygrad_edu

torch.set_num_threads(1)  # on inputs this small, threads only wait for each other

LIBRARIES = (torch, tinygrad_edu)
SHAPES = {
    "x": (3, 4), "y": (3, 4), "v": (4,), "u": (3,), "s": (), "w": (4, 2), "sq": (3, 3), "b": (2, 3, 4),
    "c": (2, 4, 2), "img": (2, 2, 6, 7), "kernel": (3, 2, 3, 3),
}  # fmt: skip
TOLERANCES = {"float16": 2e-2, "float32": 1e-4, "float64": 1e-6}


def noise(name, shape):
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)


def ordinary_inputs():
    """The arrays behind the names that a row may use. The floats become leaves that require grad."""
    arrays = {name: noise(name, shape).astype("float32") for name, shape in SHAPES.items()}
    return arrays | {
        "p": np.linspace(0.05, 0.95, 12, dtype="float32").reshape(3, 4),
        "m": noise("m", (3, 4)) > 0,
        "n": np.arange(12).reshape(3, 4) * 5 % 7 - 2,
        "labels": np.array([2, 0, 2]),
        "index": np.array([[0, 2], [1, 0], [2, 1]]),
    }


@functools.cache
def compiled(source):
    """Code that runs the statements of `source` and leaves its last expression in `result`."""
    tree = ast.parse(source)
    tree.body[-1] = ast.Assign([ast.Name("result", ast.Store())], tree.body[-1].value)
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    return compile(ast.fix_missing_locations(tree), source, "exec"), names


def fill(T, module):
    """Give a module weights that do not depend on the library's random numbers."""
    with T.no_grad():
        for name, p in module.named_parameters():
            p.copy_(T.tensor(noise(name, tuple(p.shape)) / math.sqrt(p.shape[-1])))
    return module


def run(T, source, arrays, learning=True):
    """The result of `source` as plain data, and the gradients of a weighted sum of it."""
    code, names = compiled(source)
    given = {
        name: T.tensor(a, requires_grad=learning and a.dtype.kind == "f")
        for name, a in arrays.items()
        if name in names
    }
    leaves, outputs = dict(given), []

    def layer(module, *inputs):
        leaves.update(fill(T, module if learning else module.requires_grad_(False)).named_parameters())
        return module(*inputs), repr(module), module.state_dict()

    scope = {"T": T, "nn": T.nn, "F": T.nn.functional, "np": np, "math": math, "copy": copy, "pickle": pickle}
    scope |= {"layer": layer, "fill": functools.partial(fill, T), **given}
    with warnings.catch_warnings():
        if T is torch:
            warnings.simplefilter("ignore")
        exec(code, scope)
        result = plain(T, scope["result"], outputs)
        terms = [
            (t * T.tensor(noise("weights", tuple(t.shape))).to(t.device, t.dtype)).sum() for t in outputs
        ]
        if terms:
            sum(term.cpu() for term in terms).backward()
    return result, {name: plain(T, leaf.grad, []) for name, leaf in leaves.items()}


def plain(T, value, outputs):
    if isinstance(value, T.Tensor):
        outputs += [value] if value.requires_grad else []
        return {"requires_grad": value.requires_grad, "array": value.detach().cpu().numpy().copy()}
    if isinstance(value, dict):
        return {key: plain(T, item, outputs) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(T, item, outputs) for item in value]
    return repr(value) if isinstance(value, T.dtype | T.device) else value


def assert_same(ours, theirs, where="result", tolerance=None):
    if isinstance(theirs, dict):
        assert isinstance(ours, dict) and list(ours) == list(theirs), f"{where}: {ours} != {theirs}"
        for key in theirs:
            assert_same(ours[key], theirs[key], f"{where}.{key}", tolerance)
    elif isinstance(theirs, list | tuple):
        assert len(ours) == len(theirs), f"{where}: {ours} != {theirs}"
        for i, pair in enumerate(zip(ours, theirs)):
            assert_same(*pair, f"{where}[{i}]", tolerance)
    elif isinstance(theirs, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), (
            f"{where}: {ours.dtype} {ours.shape} != {theirs.dtype} {theirs.shape}"
        )
        if theirs.dtype.kind == "f":
            close = tolerance or TOLERANCES[theirs.dtype.name]
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0).clip(0.1, 1e3)
            with np.errstate(all="ignore"):
                same = np.isclose(ours, theirs, close, close * scale, equal_nan=True)
        else:
            same = ours == theirs
        assert same.all(), (
            f"{where}: {ours[~same][:4]} != {theirs[~same][:4]} at {np.argwhere(~same)[:4].tolist()}"
        )
    elif isinstance(theirs, float):
        assert isinstance(ours, float), f"{where}: {ours!r} != {theirs!r}"
        assert_same(np.array(ours), np.array(theirs), where, tolerance or TOLERANCES["float32"])
    else:
        assert type(ours) is type(theirs) and ours == theirs, f"{where}: {ours!r} != {theirs!r}"
