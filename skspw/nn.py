"""The shared piecewise map and the surrogate losses, for any torch model."""

from ._requirements import importing_torch

with importing_torch("skspw.nn"):
    import torch
    from torch import Tensor

from . import _losses
from ._input.parameters import require

__all__ = ["SharedPiecewise", "SurrogateLoss", "shared_piecewise"]


def shared_piecewise(g: Tensor, *, dim: int = -1) -> Tensor:
    """Each class's lead over its best rival: f_y = g_y - max over j ≠ y of g_j.

    The argmax of f is that of g, and f_y >= 0 exactly when y attains it. Time and
    memory are linear in the number of classes. Rivals that tie share the gradient
    equally. This is Eq. 20 of Zhang and Agarwal (NeurIPS 2020).

    Parameters
    ----------
    g : Tensor
        Floating-point scores of at least two classes.
    dim : int, default=-1
        The dimension that holds the classes.

    Returns
    -------
    f : Tensor
        Of the shape and dtype of `g`.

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
    """A multiclass surrogate loss, called as `torch.nn.CrossEntropyLoss` is.

    Scores have shape (C,), (N, C) or (N, C, d1, ..., dk), with C >= 2. Targets are
    class indices, of the same shape less C; probabilities are not accepted.
    Half-precision scores give a float32 loss, as they do under autocast.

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
        Each sample's loss is multiplied by the weight of its true class.
    ignore_index : int, default=-100
        A target that adds nothing to the loss or the gradient.
    reduction : {"mean", "sum", "none"}, default="mean"
        "mean" divides the sum by the total weight of the samples not ignored.
    q : float in (0, 1], default=0.7
        The exponent of "generalized_cross_entropy".

    Examples
    --------
    >>> criterion = SurrogateLoss("ova_hinge", shared_piecewise=True)
    >>> criterion(torch.tensor([[0.5, 0.0, -2.0]]), torch.tensor([0]))
    tensor(1.)
    """

    weight: Tensor | None

    def __init__(
        self,
        loss: str,
        *,
        shared_piecewise: bool = False,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        q: float = 0.7,
    ) -> None:
        super().__init__()
        require(0 < q <= 1, "q", q, "in (0, 1]")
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

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        """The loss of the scores `input` at the class indices `target`."""
        dim = 1 if input.ndim > 1 else 0
        _check_scores(input, dim)
        dtype = torch.promote_types(input.dtype, torch.float32)
        scores = input.movedim(dim, -1).to(dtype)
        _check_target(target, scores.shape[:-1])

        labels = target.flatten().long()
        ignored = labels == self.ignore_index
        labels = labels.masked_fill(ignored, 0)
        # Blanking the scores too keeps a NaN in the padding out of the gradient.
        scores = scores.reshape(-1, scores.shape[-1]).masked_fill(ignored[:, None], 0)
        weights = self._sample_weights(scores, labels).masked_fill(ignored, 0)

        if self.shared_piecewise:
            scores = shared_piecewise(scores)
        losses = weights * self._loss(scores, labels)
        if _check_reduction(self.reduction) == "none":
            return losses.reshape(target.shape)
        return losses.sum() / (weights.sum() if self.reduction == "mean" else 1)

    def extra_repr(self) -> str:
        return f"{self._name!r}, shared_piecewise={self.shared_piecewise}"

    def _sample_weights(self, scores: Tensor, labels: Tensor) -> Tensor:
        n_classes = scores.shape[-1]
        weight = scores.new_ones(n_classes) if self.weight is None else self.weight
        if weight.shape != (n_classes,):
            raise ValueError(
                f"weight must have shape ({n_classes},), one entry a class; "
                f"got {tuple(weight.shape)}."
            )
        weight = weight.to(scores)
        # The look-up checks the range. Branching on the labels would stall a GPU,
        # and break torch.compile and vmap.
        try:
            return weight.gather(0, labels)
        except RuntimeError as error:
            raise ValueError(
                f"target must be in [0, {n_classes - 1}] or equal ignore_index."
            ) from error


def _check_scores(scores: Tensor, dim: int) -> None:
    if not scores.is_floating_point():
        raise ValueError(f"Scores must be floating point; got {scores.dtype}.")
    if not -scores.ndim <= dim < scores.ndim or scores.shape[dim] < 2:
        raise ValueError(
            f"Scores need at least two classes along dimension {dim}; "
            f"got shape {tuple(scores.shape)}."
        )


def _check_target(target: Tensor, shape: torch.Size) -> None:
    if target.is_floating_point():
        raise ValueError(f"target must hold integer class indices; got {target.dtype}.")
    if target.shape != shape:
        raise ValueError(
            f"target must have shape {tuple(shape)} to match the scores; "
            f"got {tuple(target.shape)}."
        )


def _check_reduction(reduction: str) -> str:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"reduction must be 'mean', 'sum' or 'none'; got {reduction!r}."
        )
    return reduction
