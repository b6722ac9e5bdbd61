"""Report a fit to scikit-learn's callbacks, which exist since version 1.9."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from .compat import CallbackSupportMixin as CallbackSupportMixin
from .compat import HookMetadata, hook_metadata, routes_to_callbacks, with_callbacks
from .tensors import from_tensor

LazyModel = Callable[[], Any]
"""A function that returns a fitted model, called only if a callback asks for one."""


def has_callbacks(estimator: Any) -> bool:
    return hasattr(estimator, "set_callbacks") and hasattr(estimator, "_skl_callbacks")


def refuse_unused_params(estimator: Any, params: Mapping[str, Any]) -> None:
    """Raise a TypeError for extra arguments of a fit that cannot reach a callback."""
    if params and not (has_callbacks(estimator) and routes_to_callbacks()):
        raise TypeError(
            f"{type(estimator).__name__} got the unexpected keyword arguments "
            f"{sorted(params)}. Only a callback can take them, with scikit-learn 1.10 "
            "or later and sklearn.set_config(enable_metadata_routing=True)."
        )


@dataclass
class Cancellation:
    """A picklable flag with which one thread cancels the fits of other threads."""

    is_requested: bool = False

    def check(self) -> None:
        if self.is_requested:
            raise CancelledError


@dataclass(frozen=True)
class CallbackNode:
    """A node in the tree of tasks that callbacks see. A no-op without callbacks."""

    estimator: Any = None
    context: Any = None
    data: tuple[Any, Any] = (None, None)
    """X and y. X may be a function that returns it."""
    metadata: HookMetadata = field(default_factory=HookMetadata)
    cancellation: Cancellation = field(default_factory=Cancellation)

    def subtask(
        self, name: str, n_subtasks: int | None = 0, model: LazyModel | None = None
    ) -> "CallbackNode":
        """Begin a subtask. `n_subtasks` is None if that number is not known yet."""
        self.cancellation.check()
        if self.context is None:
            return self
        context = self.context.subcontext(name, max_subtasks=n_subtasks)
        return replace(self, context=context).begin(model)

    def begin(self, model: LazyModel | None = None) -> "CallbackNode":
        """Begin this task, and return its node."""
        arguments = self._arguments(model, self.metadata.begin)
        self.context.call_on_fit_task_begin(**arguments)
        return self

    def end(self, model: LazyModel | None = None) -> bool:
        """End this task, and return whether a callback asks to stop."""
        if self.context is None:
            return False
        arguments = self._arguments(model, self.metadata.end)
        return self.context.call_on_fit_task_end(**arguments)

    @contextmanager
    def steps(
        self, name: str, n_steps: int | None, step_name: str, to_model: Callable
    ) -> Iterator["Steps"]:
        """Run a subtask that is made of steps."""
        node = self.subtask(name, n_steps)
        yield Steps(node, step_name, to_model)
        node.end()

    @contextmanager
    def delegated(self, name: str, other: Any) -> Iterator[None]:
        """Run a subtask that is the fit of another estimator."""
        if self.context is None:
            yield
            return
        node = replace(self, context=self.context.subcontext(name))
        with node.context.propagate_callback_context(other):
            node.begin()
            yield
        node.end()

    def _arguments(
        self, model: LazyModel | None, metadata: Mapping[str, Any] | None
    ) -> dict[str, Any]:
        X, y = self.data
        return {
            "estimator": self.estimator,
            "X": X,
            "y": y,
            "metadata": metadata,
            "reconstruction_attributes": model and partial(_whole_state, model),
        }


UNWATCHED = CallbackNode()


class Steps:
    """Subtasks of `node` that follow one another, until a callback stops them.

    `to_model` builds the current model from the arguments of `end`.
    """

    def __init__(
        self, node: CallbackNode, name: str, to_model: Callable[..., Any]
    ) -> None:
        self._node, self._name, self._to_model = node, name, to_model
        self._step: CallbackNode | None = None
        self._model: LazyModel | None = None
        self.are_watched, self.is_stopped = node.context is not None, False

    @classmethod
    def unwatched(cls) -> "Steps":
        return cls(UNWATCHED, "", lambda: None)

    def begin(self) -> None:
        if self._step is None:  # A step that failed is taken again.
            self._step = self._node.subtask(self._name, model=self._model)

    def end(self, *progress: Any) -> None:
        assert self._step is not None
        step, self._step = self._step, None
        if self.are_watched:
            self._model = cache(partial(self._to_model, *progress))
            self.is_stopped = step.end(self._model)


@contextmanager
def watched(
    estimator: Any,
    method: str,
    n_subtasks: int | None,
    X: Any = None,
    y: Any = None,
    /,
    sample_weight: Any = None,
    **params: Any,
) -> Iterator[CallbackNode]:
    """Set up the estimator's callbacks, and begin the task that is its whole fit.

    The task is named after the estimator's `method`, which received X, y and the rest.
    """
    if not has_callbacks(estimator):
        yield UNWATCHED
        return
    if sample_weight is not None:
        params["sample_weight"] = from_tensor(sample_weight)
    metadata = hook_metadata(estimator, method, params)
    try:
        context = estimator._init_callback_context(method, max_subtasks=n_subtasks)
        yield CallbackNode(estimator, context, (X, from_tensor(y)), metadata).begin()
    finally:
        with_callbacks(lambda estimator: None)(estimator)  # It tears them down.


def _whole_state(model: LazyModel) -> dict[str, Any]:
    """Return the attributes that scikit-learn should set on a copy of the estimator.

    Replacing all of them leaves nothing of an earlier fit, and no callback that would
    be stored with the model.
    """
    state = vars(model())
    return {"__dict__": {name: state[name] for name in state if "callback" not in name}}
