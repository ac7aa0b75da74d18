"""The ops, one family to a file. Each family is a mixin that `Tensor` inherits."""

from tinygrad_edu.ops.activations import Activations
from tinygrad_edu.ops.arithmetic import Arithmetic
from tinygrad_edu.ops.comparisons import Comparisons
from tinygrad_edu.ops.conversion import Conversion
from tinygrad_edu.ops.elementary import Elementary
from tinygrad_edu.ops.indexing import Indexing
from tinygrad_edu.ops.inplace import InPlace
from tinygrad_edu.ops.interop import Interop
from tinygrad_edu.ops.joining import Joining
from tinygrad_edu.ops.linalg import LinearAlgebra
from tinygrad_edu.ops.operands import Operands
from tinygrad_edu.ops.ordering import Ordering
from tinygrad_edu.ops.reductions import Reductions
from tinygrad_edu.ops.sampling import Sampling
from tinygrad_edu.ops.shapes import Shapes
from tinygrad_edu.ops.views import Views


class Ops(
    Operands, Views, Arithmetic, Elementary, Activations, Comparisons, Reductions, Ordering, Shapes, Joining,
    Indexing, LinearAlgebra, InPlace, Sampling, Conversion, Interop,
):  # fmt: skip
    """Every family together."""
