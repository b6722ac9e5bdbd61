"""Convert between torch tensors and NumPy arrays, without importing torch."""

import sys
from typing import Any

from numpy import ndarray
from scipy import sparse
from sklearn import get_config


def is_tensor(value: Any) -> bool:
    """Return whether `value` is a tensor, which it can be only if torch is loaded."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def from_tensor(value: Any) -> Any:
    """Return a tensor as a NumPy array or a CSR array, and anything else unchanged.

    Floats narrower than float32 become float32. Otherwise a dense tensor on the CPU is
    not copied.
    """
    if not is_tensor(value):
        return value
    tensor = value.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if tensor.sparse_dim() != 2 or tensor.dense_dim():
        return tensor.to_dense().numpy(force=True)
    entries = tensor.to_sparse_coo().coalesce()
    rows, columns = entries.indices().numpy()
    return sparse.csr_array((entries.values().numpy(), (rows, columns)), tensor.shape)


def like_input(result: ndarray, X: Any) -> Any:
    """Return a prediction for X in the container that scikit-learn would use.

    That is a tensor on the device of X, if X is a tensor, `array_api_dispatch` is on,
    and the values are numbers.
    """
    is_dispatched = is_tensor(X) and get_config()["array_api_dispatch"]
    if not (is_dispatched and result.dtype.kind in "biuf"):
        return result
    return sys.modules["torch"].as_tensor(result, device=X.device)
