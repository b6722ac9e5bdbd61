"""Report a fit to scikit-learn's callbacks, which it has from version 1.9 on."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """It adds no `set_callbacks`."""


LazyModel = Callable[[], Any]
"""Gives a fitted model. It is called only if a callback asks for one."""


def has_callbacks(estimator: Any) -> bool:
    return hasattr(estimator, "set_callbacks") and hasattr(estimator, "_skl_callbacks")


@dataclass
class Cancellation:
    """A flag by which one thread ends the fits of others. It can be pickled."""

    is_requested: bool = False

    def check(self) -> None:
        if self.is_requested:
            raise CancelledError


@dataclass(frozen=True)
class CallbackNode:
    """A node in the tree of tasks that callbacks see. Without any, it does nothing."""

    estimator: Any = None
    context: Any = None
    data: tuple[Any, Any, Any] = (None, None, None)
    """X, y and the sample weights. X may be a function that gives it."""
    cancellation: Cancellation = field(default_factory=Cancellation)

    def subtask(
        self, name: str, n_subtasks: int | None = 0, model: LazyModel | None = None
    ) -> "CallbackNode":
        """Begin a subtask. None stands for a number of parts that is not known yet."""
        self.cancellation.check()
        if self.context is None:
            return self
        context = self.context.subcontext(name, max_subtasks=n_subtasks)
        context.call_on_fit_task_begin(**self._arguments(model))
        return replace(self, context=context)

    def end(self, model: LazyModel | None = None) -> bool:
        """End this task, and say whether a callback asks to stop."""
        if self.context is None:
            return False
        return self.context.call_on_fit_task_end(**self._arguments(model))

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
        context = self.context.subcontext(name)
        with context.propagate_callback_context(other):
            context.call_on_fit_task_begin(**self._arguments(None))
            yield
        context.call_on_fit_task_end(**self._arguments(None))

    def _arguments(self, model: LazyModel | None) -> dict[str, Any]:
        X, y, weights = self.data
        return {
            "estimator": self.estimator,
            "X": X,
            "y": y,
            "metadata": None if weights is None else {"sample_weight": weights},
            "reconstruction_attributes": model and partial(_whole_state, model),
        }


UNWATCHED = CallbackNode()


class Steps:
    """Subtasks of `node` that follow one another, until a callback stops them.

    `to_model` makes the model so far from whatever `end` is given.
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
    estimator: Any, name: str, n_subtasks: int | None, *data: Any
) -> Iterator[CallbackNode]:
    """Set up the estimator's callbacks, and begin the task that is its whole fit."""
    if not has_callbacks(estimator):
        yield UNWATCHED
        return
    try:
        context = estimator._init_callback_context(name, max_subtasks=n_subtasks)
        node = CallbackNode(estimator, context, data)
        context.call_on_fit_task_begin(**node._arguments(None))
        yield node
    finally:
        with_callbacks(lambda estimator: None)(estimator)  # It tears them down.


def _whole_state(model: LazyModel) -> dict[str, Any]:
    """Give the attributes that scikit-learn is to set on a copy of the estimator.

    Replacing all of them leaves nothing of an earlier fit, and no callback that would
    be stored with the model.
    """
    state = vars(model())
    return {"__dict__": {name: state[name] for name in state if "callback" not in name}}
