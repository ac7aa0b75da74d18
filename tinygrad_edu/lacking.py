"""The names that PyTorch's Tensor has and ours lacks. Asking for one points to the table of what there is.

A `__getattr__` would need no list, but Python then takes its slow path for every attribute of every tensor.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

from tinygrad_edu.errors import unsupported

NAMES = frozenset("""
H absolute absolute_ acos acos_ acosh acosh_ addbmm addbmm_ addcdiv addcdiv_ addcmul addcmul_ addmm addmm_
addmv addmv_ addr addr_ adjoint aminmax angle apply_ arccos arccos_ arccosh arccosh_ arcsin arcsin_ arcsinh
arcsinh_ arctan arctan2 arctan2_ arctan_ arctanh arctanh_ argwhere as_strided as_strided_ as_strided_scatter
as_subclass asin asin_ asinh asinh_ atan atan2 atan2_ atan_ atanh atanh_ baddbmm baddbmm_ bfloat16 bitwise_and
bitwise_and_ bitwise_left_shift bitwise_left_shift_ bitwise_not bitwise_not_ bitwise_or bitwise_or_
bitwise_right_shift bitwise_right_shift_ bitwise_xor bitwise_xor_ broadcast_to cauchy_ ccol_indices cdouble
cfloat chalf char cholesky cholesky_inverse cholesky_solve clamp_max clamp_max_ clamp_min clamp_min_ coalesce
col_indices conj conj_physical conj_physical_ const_data_ptr copysign copysign_ corrcoef cosh cosh_
count_nonzero cov cross crow_indices cummax cummin cumprod cumprod_ cumsum_ data_ptr deg2rad deg2rad_
dense_dim dequantize det detach_ diag_embed diagflat diagonal diagonal_scatter diff digamma digamma_ dim_order
dist divide_ dsplit eig element_size eq_ erf_ erfc erfc_ erfinv erfinv_ exp2 exp2_ expm1 expm1_ exponential_
fill_diagonal_ fix fix_ fliplr flipud float_power float_power_ floor_divide floor_divide_ fmax fmin fmod fmod_
frac frac_ frexp gcd gcd_ ge_ geometric_ geqrf ger get_device grad_dtype greater greater_ greater_equal
greater_equal_ gt_ hardshrink hash_tensor heaviside heaviside_ histc hsplit hypot hypot_ i0 i0_ igamma igamma_
igammac igammac_ imag index index_add index_add_ index_copy index_copy_ index_fill index_fill_ index_put_
index_reduce index_reduce_ index_select indices inner int_repr ipu is_coalesced is_complex is_conj is_cpu
is_distributed is_inference is_ipu is_maia is_meta is_mkldnn is_mps is_mtia is_neg is_nested is_nonzero
is_pinned is_quantized is_same_size is_set_to is_shared is_signed is_sparse is_sparse_csr is_vulkan is_xla
is_xpu isneginf isposinf isreal istft itemsize kron kthvalue layout lcm lcm_ ldexp ldexp_ le_ lerp lerp_ less
less_ less_equal less_equal_ lgamma lgamma_ log10_ log1p_ log2_ log_normal_ logaddexp logaddexp2 logcumsumexp
logdet logical_and logical_and_ logical_not logical_not_ logical_or logical_or_ logical_xor logical_xor_ logit
logit_ lstsq lt_ lu lu_solve mH map2_ map_ masked_scatter masked_scatter_ masked_select matrix_exp
matrix_power median mode module_load moveaxis movedim msort mtia multiply_ mvlgamma mvlgamma_ nan_to_num
nan_to_num_ nanmean nanmedian nanquantile nansum narrow_copy nbytes ne_ negative negative_ new new_empty
new_empty_strided new_full new_tensor nextafter nextafter_ nonzero_static not_equal not_equal_ orgqr ormqr
output_nr pin_memory pinverse polygamma polygamma_ positive prelu put put_ q_per_channel_axis
q_per_channel_scales q_per_channel_zero_points q_scale q_zero_point qr qscheme quantile rad2deg rad2deg_ ravel
real reciprocal reciprocal_ record_stream register_post_accumulate_grad_hook reinforce remainder_ renorm
renorm_ resize resize_ resize_as resize_as_ resize_as_sparse_ resolve_conj resolve_neg retains_grad rot90
row_indices rsqrt_ scatter_add scatter_add_ scatter_reduce scatter_reduce_ select_scatter set_ sgn sgn_
share_memory_ sign_ signbit sinc sinc_ sinh sinh_ slice_inverse slice_scatter slogdet smm solve sparse_dim
sparse_mask sparse_resize_ sparse_resize_and_clear_ split_with_sizes square_ squeeze_ sspaddmm stft storage
storage_offset storage_type stride subtract_ swapaxes swapaxes_ swapdims swapdims_ symeig t_ take
take_along_dim tan_ tensor_split tile to_dense to_mkldnn to_padded_tensor to_sparse to_sparse_bsc
to_sparse_bsr to_sparse_coo to_sparse_csc to_sparse_csr trace transpose_ triangular_solve true_divide
true_divide_ trunc trunc_ unflatten unfold unique unique_consecutive unsafe_chunk unsafe_split
unsafe_split_with_sizes unsqueeze_ untyped_storage values vdot volatile vsplit xlogy xlogy_ xpu
""".split())  # noqa: SIM905  # fmt: skip


class _Pointer:
    """An attribute that raises when it is read. A subclass or an instance may still take its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        unsupported("Tensor", self._name)


def _offered(names: Iterable[str]) -> list[str]:
    return [name for name in names if name not in NAMES]


class _Hiding(type):
    def __dir__(cls) -> list[str]:
        return _offered(super().__dir__())


class Lacking(metaclass=_Hiding):
    """A base of `Tensor` with those names, which neither `dir` nor completion offers."""

    if not TYPE_CHECKING:  # hidden, so that a type checker reports these names too
        vars().update({name: _Pointer() for name in NAMES})

    def __dir__(self) -> list[str]:
        return _offered(super().__dir__())
