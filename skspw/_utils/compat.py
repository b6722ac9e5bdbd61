"""Everything that differs between the supported versions of other libraries.

Each branch names the version that introduced it, so that it can be deleted when the
lower bound in pyproject.toml reaches that version.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

import sklearn
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

SKLEARN_VERSION = tuple(int(part) for part in sklearn.__version__.split(".")[:2])

if TYPE_CHECKING or SKLEARN_VERSION >= (1, 9):
    from sklearn.callback import CallbackSupportMixin, with_callbacks
else:
    with_callbacks = None

    class CallbackSupportMixin:
        """Placeholder that adds no `set_callbacks`."""


if TYPE_CHECKING or SKLEARN_VERSION >= (1, 10):
    from sklearn.utils.metadata_routing import AutoRequestMixin
else:

    class AutoRequestMixin:
        """Placeholder: estimators do not request `sample_weight` by default."""


class HookMetadata(NamedTuple):
    """The `metadata` arguments for the callbacks at the start and end of a task."""

    begin: Mapping[str, Any] | None = None
    end: Mapping[str, Any] | None = None


def routes_to_callbacks() -> bool:
    """Return whether callbacks receive their metadata by metadata routing."""
    is_enabled = sklearn.get_config()["enable_metadata_routing"]
    return is_enabled and SKLEARN_VERSION >= (1, 10)


def hook_metadata(
    estimator: Any, method: str, params: Mapping[str, Any]
) -> HookMetadata:
    """Return the `params` of an estimator's method that are for its callbacks."""
    if routes_to_callbacks():
        routed = process_routing(estimator, method, **params).callback
        return HookMetadata(routed.on_fit_task_begin, routed.on_fit_task_end)
    weights = params.get("sample_weight")
    metadata = None if weights is None else {"sample_weight": weights}
    return HookMetadata(metadata, metadata)


def with_callback_routing(estimator: Any, router: MetadataRouter) -> MetadataRouter:
    """Add an estimator's callbacks to its router, if they can request metadata."""
    if SKLEARN_VERSION >= (1, 10):
        return estimator._add_callback_routing(router)
    return router


def explicit_requests_only() -> AbstractContextManager:
    """Return a context in which only metadata requests made by the user count."""
    if SKLEARN_VERSION >= (1, 10):
        return sklearn.config_context(enable_metadata_auto_requests=False)
    return sklearn.config_context()


def transform_output(transformer: Any) -> str:
    """Return the container that `set_output` has chosen, which has no public getter."""
    own = getattr(transformer, "_sklearn_output_config", {})
    return own.get("transform", sklearn.get_config()["transform_output"])


def allows_tf32() -> bool:
    """Return whether torch may round float32 matrix products on CUDA to TF32."""
    import torch

    matmul = torch.backends.cuda.matmul
    # torch 2.9 added this setting. `allow_tf32` raises an error if the two disagree.
    if hasattr(matmul, "fp32_precision"):
        return matmul.fp32_precision == "tf32"
    return matmul.allow_tf32
