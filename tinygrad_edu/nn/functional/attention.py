"""Attention."""

import math

from tinygrad_edu.errors import mismatch
from tinygrad_edu.nn.functional.arguments import broadcasts_to, checked, floats
from tinygrad_edu.nn.functional.noise import dropout
from tinygrad_edu.tensor import Tensor


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT / √E) @ value: each query takes a mean of the values, weighted by their keys.

    The shapes are (..., L, E), (..., S, E) and (..., S, V), and the result is (..., L, V). A boolean
    `attn_mask` is True where a query may look, and a float one is added to the scores. With `is_causal`,
    query i sees the keys up to i. A query that may look nowhere gets zeros. `dropout_p` applies in
    evaluation too, so pass 0 there. With `enable_gqa`, groups of query heads share a key and value head.
    """
    op = "scaled_dot_product_attention"
    q, k, v = (floats(op, t).array.shape for t in (query, key, value))
    if min(len(q), len(k), len(v)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise mismatch(
            op, [q, k, v], "Query, key and value must be (..., L, E), (..., S, E) and (..., S, V)."
        )
    if enable_gqa:
        if min(len(q), len(k), len(v)) < 3 or q[-3] % k[-3] or q[-3] % v[-3]:
            raise mismatch(
                op, [q, k, v], "The query's heads must be a multiple of the key's and the value's."
            )
        key, value = key.repeat_interleave(q[-3] // k[-3], -3), value.repeat_interleave(q[-3] // v[-3], -3)
    scores = (query * (1 / math.sqrt(q[-1] or 1) if scale is None else scale)) @ key.mT
    sees_any = None
    if attn_mask is not None:
        if is_causal:
            raise RuntimeError(f"{op} takes attn_mask or is_causal=True, not both. Make the mask causal.")
        bias = _bias(op, attn_mask, scores)
        sees_any = (bias != -math.inf).any(-1, True)
        scores = scores + bias._keep(sees_any)  # the softmax of a row of -inf would be NaN
    elif is_causal:
        scores = scores + _bias(op, scores._positions(k[-2]) <= scores._positions(q[-2], 0, 2), scores)
    mixed = dropout(scores.softmax(-1), dropout_p) @ value
    return mixed if sees_any is None else mixed._keep(sees_any)


def _bias(op: str, mask: Tensor, scores: Tensor) -> Tensor:
    """What a mask adds to the scores."""
    kind, own, shape = checked(op, mask).array.dtype.kind, mask.array.shape, scores.array.shape
    if kind not in "bf":
        raise RuntimeError(f"{op} needs a boolean or float attn_mask, not {mask.dtype}. Write mask.bool().")
    if not broadcasts_to(own, shape):
        raise mismatch(op, [shape, own], "attn_mask must broadcast to the scores, of shape (..., L, S).")
    return mask.to(scores.dtype) if kind == "f" else scores._filled(-math.inf, ())._keep(~mask)
