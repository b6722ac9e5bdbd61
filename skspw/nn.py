"""The shared piecewise map and the surrogate losses, for any torch model."""

from collections.abc import Callable
from typing import Any

from ._utils.imports import importing_torch

with importing_torch("skspw.nn"):
    import torch
    from torch import Tensor

from . import _losses
from ._validation.params import is_count, require

__all__ = ["SharedPiecewise", "SurrogateLoss", "shared_piecewise"]

_CROSS_ENTROPY = _losses.multinomial()


def shared_piecewise(g: Tensor, *, dim: int = -1) -> Tensor:
    """Return the margin of each class over the best other class.

    The result is f_y = g_y - max over j ≠ y of g_j, as in Eq. 20 of Zhang and Agarwal
    (NeurIPS 2020). f has the same argmax as g, and f_y >= 0 exactly when class y has
    the highest score. Time and memory are linear in the number of classes. If several
    classes tie for the maximum, the gradient is split equally between them.

    Parameters
    ----------
    g : Tensor
        Floating-point scores of at least two classes.
    dim : int, default=-1
        The dimension that holds the classes.

    Returns
    -------
    f : Tensor
        The shared piecewise scores, with the shape and dtype of `g`.

    Examples
    --------
    >>> shared_piecewise(torch.tensor([3.0, 1.0, 0.0]))
    tensor([ 2., -2., -3.])
    """
    _check_scores(g, dim)
    return _losses.shared_piecewise(g.movedim(dim, -1)).movedim(-1, dim)


class SharedPiecewise(torch.nn.Module):
    """`shared_piecewise` as a layer. It has no parameters.

    Parameters
    ----------
    dim : int, default=-1
        The dimension that holds the classes.
    """

    def __init__(self, *, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, g: Tensor) -> Tensor:
        """Map the scores g to the scores f."""
        return shared_piecewise(g, dim=self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class SurrogateLoss(torch.nn.Module):
    """A multiclass surrogate loss, used like `torch.nn.CrossEntropyLoss`.

    Scores have shape (C,), (N, C) or (N, C, d1, ..., dk), with C >= 2 classes. Targets
    are either class indices, with the shape of the scores without the class dimension,
    or class probabilities, with the shape of the scores. For probabilities the result
    is the expected loss, Σ_y p_y · loss(scores, y). Half-precision scores give a
    float32 loss, as they do under autocast.

    Parameters
    ----------
    loss : str
        "multinomial", "crammer_singer", "weston_watkins",
        "generalized_cross_entropy", "ova_logistic", "ova_hinge",
        "ova_squared_hinge", "ova_exponential" or "ova_squared".
    shared_piecewise : bool, default=False
        Whether to pass the scores through `shared_piecewise` first. It applies to
        the one-vs-all losses, except "ova_squared".
    weight : Tensor of shape (C,), default=None
        The weight of each class, which multiplies the loss for that label.
    ignore_index : int, default=-100
        A target value that contributes nothing to the loss or the gradient.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the losses of the samples are combined. For class indices, "mean" divides
        their sum by the total class weight of the targets that are not ignored. For
        probabilities it divides by the number of samples.
    label_smoothing : float in [0, 1], default=0.0
        The fraction of each target that is spread evenly over all the classes.
    q : float in (0, 1], default=0.7
        The exponent of "generalized_cross_entropy".
    warmup_steps : int, default=0
        The number of calls in training mode over which the loss moves from
        cross-entropy to the named loss. After t such calls the named loss has the
        weight (t / warmup_steps)³, and cross-entropy the rest. A network with many
        classes needs this to train with `shared_piecewise=True` from a random start.
        In eval mode the result is always the named loss, and the call is not counted.

    Attributes
    ----------
    warmup_count : Tensor
        The number of warm-up calls so far, at most `warmup_steps`. It is an integer
        buffer, so it is saved in the `state_dict`.

    Examples
    --------
    >>> criterion = SurrogateLoss("ova_hinge", shared_piecewise=True)
    >>> criterion(torch.tensor([[0.5, 0.0, -2.0]]), torch.tensor([0]))
    tensor(1.)
    """

    weight: Tensor | None
    warmup_count: Tensor

    def __init__(
        self,
        loss: str,
        *,
        shared_piecewise: bool = False,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
        q: float = 0.7,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__()
        require(0 < q <= 1, "q", q, "in (0, 1]")
        is_fraction = 0 <= label_smoothing <= 1
        require(is_fraction, "label_smoothing", label_smoothing, "in [0, 1]")
        is_valid = warmup_steps == 0 or is_count(warmup_steps)
        require(is_valid, "warmup_steps", warmup_steps, "an integer >= 0")
        losses = _losses.linear_losses(q)
        require(loss in losses, "loss", loss, f"one of {list(losses)}")
        shareable = [f"ova_{name}" for name in _losses.shared_losses()]
        if shared_piecewise and loss not in shareable:
            raise ValueError(
                f"shared_piecewise=True needs a loss in {shareable}; got {loss!r}."
            )
        if weight is not None and not isinstance(weight, Tensor):
            raise ValueError(f"weight must be a tensor; got {type(weight).__name__}.")
        self._loss = losses[loss]
        self._name = loss
        self.shared_piecewise = shared_piecewise
        self.register_buffer("weight", weight)
        self.ignore_index = ignore_index
        self.reduction = _check_reduction(reduction)
        self.label_smoothing = float(label_smoothing)
        self.warmup_steps = int(warmup_steps)
        self.register_buffer("warmup_count", torch.tensor(0))

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """Return the loss of scores `input` for labels or probabilities `target`."""
        dim = 1 if input.ndim > 1 else 0
        _check_scores(input, dim)
        dtype = torch.promote_types(input.dtype, torch.float32)
        scores = input.movedim(dim, -1).to(dtype)
        shape, scores = scores.shape[:-1], scores.reshape(-1, scores.shape[-1])

        total: Tensor | int
        if target.is_floating_point():
            _check_probabilities(target, input.shape, self.ignore_index)
            probabilities = target.movedim(dim, -1).reshape(scores.shape).to(dtype)
            losses, total = self._expected(scores, probabilities), scores.shape[0]
        else:
            _check_indices(target, shape)
            losses, total = self._at_indices(scores, target.flatten().long())
        if _check_reduction(self.reduction) == "none":
            return losses.reshape(shape)
        return losses.sum() / (total if self.reduction == "mean" else 1)

    def extra_repr(self) -> str:
        warmup = f", warmup_steps={self.warmup_steps}" if self.warmup_steps else ""
        return f"{self._name!r}, shared_piecewise={self.shared_piecewise}{warmup}"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 has no label smoothing, and formats 1 to 3 have no warm-up.
        super().__setstate__({"label_smoothing": 0.0, "warmup_steps": 0} | state)
        if not hasattr(self, "warmup_count"):
            self.register_buffer("warmup_count", torch.tensor(0))

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        """Keep the count if a `state_dict` from before format 4 has none.

        torch documents this method as the place for such migrations.
        """
        # A count from a call under inference_mode cannot be overwritten in place.
        self.warmup_count = count = self.warmup_count.clone()
        state_dict.setdefault(
            f"{prefix}warmup_count", torch.tensor(0) if count.is_meta else count
        )
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def _at_indices(self, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Compute each row's weighted loss, and the total weight."""
        ignored = labels == self.ignore_index
        labels = labels.masked_fill(ignored, 0)
        # Zeroing the scores too keeps a NaN in the padding out of the gradient.
        scores = scores.masked_fill(ignored[:, None], 0)
        weights = _look_up(self._class_weights(scores), labels).masked_fill(ignored, 0)
        if self.label_smoothing == 0:
            losses = weights * self._evaluate(lambda loss, g: loss(g, labels), scores)
        else:
            one_hot = torch.zeros_like(scores).scatter(-1, labels[:, None], 1)
            losses = self._expected(scores, one_hot).masked_fill(ignored, 0)
        return losses, weights.sum()

    def _expected(self, scores: Tensor, probabilities: Tensor) -> Tensor:
        smoothing = self.label_smoothing
        smoothed = (1 - smoothing) * probabilities + smoothing / scores.shape[-1]
        mass = self._class_weights(scores) * smoothed
        return self._evaluate(
            lambda loss, g: _losses.expected_loss(loss, g, mass), scores
        )

    def _evaluate(
        self, per_row: Callable[[_losses.Loss, Tensor], Tensor], scores: Tensor
    ) -> Tensor:
        """Apply `per_row` to the named loss, or take one step of the warm-up."""
        if not (self.training and self.warmup_steps):
            return per_row(self._loss, self._mapped(scores))
        # Reading the count in Python would stall a GPU, and recompile at every step.
        remaining = (self.warmup_steps - self.warmup_count).clamp(min=0)
        steps_left = remaining.to(scores.device, scores.dtype, non_blocking=True)
        fraction = (1 - steps_left / self.warmup_steps) ** 3
        # A term of weight 0 gets zero scores, as it may be infinite at the real ones.
        named = per_row(self._loss, self._mapped(scores.where(fraction > 0, 0)))
        cross_entropy = per_row(_CROSS_ENTROPY, scores.where(fraction < 1, 0))
        # Not in place: a compiled backward pass may recompute from the old count.
        self.warmup_count = self.warmup_count + (remaining > 0)
        return fraction * named + (1 - fraction) * cross_entropy

    def _mapped(self, scores: Tensor) -> Tensor:
        return shared_piecewise(scores) if self.shared_piecewise else scores

    def _class_weights(self, scores: Tensor) -> Tensor:
        n_classes = scores.shape[-1]
        weight = scores.new_ones(n_classes) if self.weight is None else self.weight
        if weight.shape != (n_classes,):
            raise ValueError(
                f"weight must have shape ({n_classes},), one entry per class; "
                f"got {tuple(weight.shape)}."
            )
        return weight.to(scores)


def _look_up(class_weights: Tensor, labels: Tensor) -> Tensor:
    # `gather` checks the range of the labels. Branching on them would stall a GPU, and
    # break torch.compile and vmap.
    try:
        return class_weights.gather(0, labels)
    except RuntimeError as error:
        raise ValueError(
            f"target must be in [0, {len(class_weights) - 1}] or equal ignore_index."
        ) from error


def _check_scores(scores: Tensor, dim: int) -> None:
    if not scores.is_floating_point():
        raise ValueError(f"Scores must be floating point; got {scores.dtype}.")
    if not -scores.ndim <= dim < scores.ndim or scores.shape[dim] < 2:
        raise ValueError(
            f"Scores need at least two classes along dimension {dim}; "
            f"got shape {tuple(scores.shape)}."
        )


def _check_indices(target: Tensor, shape: torch.Size) -> None:
    if target.shape != shape:
        raise ValueError(
            f"target must have shape {tuple(shape)} to match the scores; "
            f"got {tuple(target.shape)}. Probabilities must be floating point."
        )


def _check_probabilities(target: Tensor, shape: torch.Size, ignore_index: int) -> None:
    if target.shape != shape:
        raise ValueError(
            "target must hold integer class indices, or probabilities of the scores' "
            f"shape {tuple(shape)}; got {target.dtype} of shape {tuple(target.shape)}."
        )
    if ignore_index >= 0:
        raise ValueError(
            f"ignore_index={ignore_index} needs class indices, not probabilities."
        )


def _check_reduction(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}."
        )
    return reduction
