import numpy as np
import pytest

import tinygrad_edu as torch


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("odd", [3.0, np.nan, np.inf, -np.inf])
def test_a_few_of_many_are_the_first_of_a_stable_sort(largest, dim, odd):
    x = torch.randint(12, (40, 33, 32)).float()
    x[:39, 1:, 5] = odd
    top, ordered = x.topk(4, dim, largest), x.sort(dim, largest, stable=True)
    assert top.indices.tolist() == ordered.indices.narrow(dim, 0, 4).tolist()
    np.testing.assert_array_equal(top.values.tolist(), ordered.values.narrow(dim, 0, 4).tolist())
