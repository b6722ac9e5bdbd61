"""The four ways to build a multiclass loss from a margin loss φ."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .hessians import RowHessians
from .margins import Margin
from .piecewise import shared_piecewise


@dataclass(frozen=True)
class Loss(ABC):
    """Maps scores (n_rows, n_scores) and labels (n_rows,) to losses (n_rows,)."""

    margin: Margin

    shift_invariant = True
    """Whether the loss is unchanged by adding a constant to all scores of a row."""

    @abstractmethod
    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor: ...

    @abstractmethod
    def curvature(self, scores: Tensor, labels: Tensor) -> RowHessians:
        """Compute each row's Hessian in its scores, without any concave part of φ."""

    @property
    def convex(self) -> bool:
        return self.margin.convex

    @property
    def kinked(self) -> bool:
        """Whether the loss is non-smooth, so that L-BFGS must minimise `smoothed`."""
        return self.margin.kinked

    def smoothed(self, smoothing: float) -> "Loss":
        """Return the loss with its convex kinks smoothed, exact as `smoothing` → 0."""
        return replace(self, margin=self.margin.smoothed(smoothing))

    def convex_starts(self) -> list["Loss"]:
        """Return convex losses whose minimisers are good starts for this one."""
        return [replace(self, margin=margin) for margin in self.margin.convex_starts()]

    def binary(self) -> "Loss":
        """Return φ(±z) on a single score, the form of every loss with two classes."""
        return OneVsAll(self.margin)


@dataclass(frozen=True)
class OneVsAll(Loss):
    """φ(g_y) + Σ_{j≠y} φ(-g_j). A single score stands for class 1."""

    shift_invariant = False

    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        is_true = _is_true_class(scores, labels)
        return self.margin(torch.where(is_true, scores, -scores)).sum(-1)

    def curvature(self, scores: Tensor, labels: Tensor) -> RowHessians:
        is_true = _is_true_class(scores, labels)
        return RowHessians(self.margin.curvature(torch.where(is_true, scores, -scores)))


@dataclass(frozen=True)
class AgainstEach(Loss):
    """Σ_{j≠y} φ(g_y - g_j). With the hinge, Weston-Watkins."""

    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        z = scores.gather(-1, labels[:, None]) - scores
        return _sum_over_others(self.margin(z), labels)

    def curvature(self, scores: Tensor, labels: Tensor) -> RowHessians:
        is_true = _is_true_class(scores, labels)
        z = scores.gather(-1, labels[:, None]) - scores
        return RowHessians.of_leads(is_true, self.margin.curvature(z))


@dataclass(frozen=True)
class AgainstRival(Loss):
    """φ(g_y - max_{j≠y} g_j), where the max is soft at a positive `temperature`.

    With the hinge at temperature 0 this is Crammer-Singer. At temperature 1 the sigmoid
    of the margin is softmax(g)_y, so the logistic loss gives the multinomial one, and
    its generalisation gives generalised cross-entropy.
    """

    temperature: float = 0.0

    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        return self.margin(self.lead(scores, labels))

    def curvature(self, scores: Tensor, labels: Tensor) -> RowHessians:
        """Compute the Hessians, which needs a positive `temperature`."""
        is_true, z = _is_true_class(scores, labels), self.lead(scores, labels)
        parts = (scores.masked_fill(is_true, -torch.inf) / self.temperature).softmax(-1)
        direction = is_true.to(parts.dtype) - parts
        of_margin = self.margin.curvature(z)[:, None] * direction
        of_max = -self.margin.slope(z)[:, None] / self.temperature * parts
        return RowHessians(of_max, ((of_margin, direction), (-of_max, parts)))

    def lead(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Compute the margin of each row's true class over its strongest rival."""
        others = scores.masked_fill(_is_true_class(scores, labels), -torch.inf)
        true, rival = scores.gather(-1, labels[:, None])[:, 0], others.amax(-1)
        if self.temperature == 0:
            return true - rival
        # Shifting first keeps huge scores finite, and their differences exact.
        rival = rival.detach()
        behind = (others - rival[:, None]) / self.temperature
        # Scores of -inf mask classes out, and can leave no rival.
        behind = behind.masked_fill(rival.isneginf()[:, None], 0)
        return (true - rival) - self.temperature * behind.logsumexp(-1)

    @property
    def kinked(self) -> bool:
        return self.margin.kinked or self.temperature == 0

    def smoothed(self, smoothing: float) -> Loss:
        return replace(
            self,
            margin=self.margin.smoothed(smoothing),
            temperature=max(self.temperature, smoothing),
        )


@dataclass(frozen=True)
class SharedPiecewise(AgainstRival):
    """φ(f_y) + Σ_{j≠y} φ(-f_j): one-vs-all over the shared piecewise scores f.

    This is the loss of Theorem 2 in Zhang and Agarwal (NeurIPS 2020), with the f of
    their Eq. 14.

    The first term is `AgainstRival`, and is convex. The max inside the others is
    never softened: their kinks are concave, so no minimum lies on one.
    """

    share: float = 1.0
    """The weight of the terms j ≠ y."""

    def __call__(self, scores: Tensor, labels: Tensor) -> Tensor:
        true_term = super().__call__(scores, labels)
        if self.share == 0:
            return true_term
        # Mask the true class first: its φ can be infinite, making the gradient 0 · ∞.
        z = shared_piecewise(scores).masked_fill(_is_true_class(scores, labels), 0)
        return true_term + self.share * _sum_over_others(self.margin(-z), labels)

    def curvature(self, scores: Tensor, labels: Tensor) -> RowHessians:
        """Compute the Hessians, with each class's rival held fixed."""
        top_two = scores.topk(2).indices
        is_first, is_second = (_is_true_class(scores, at) for at in top_two.T)
        second = self.share * self.margin.curvature(-shared_piecewise(scores))
        second = second.masked_fill(_is_true_class(scores, labels), 0)
        # The top class's own term is also a margin between it and the second class.
        second = second + is_second * (is_first * second).sum(-1, keepdim=True)
        return (
            super()
            .curvature(scores, labels)
            .plus(RowHessians.of_leads(is_first, second))
        )

    @property
    def convex(self) -> bool:
        return self.share == 0 and self.margin.convex

    def convex_starts(self) -> list[Loss]:
        # With zero weights all classes tie, so only a convex loss has a reliable
        # gradient.
        if self.margin.kinked:
            # These are the terms j ≠ y when the label has the top score. A hinge gives
            # up on rows that start misclassified, and this start leaves the fewest.
            return [AgainstEach(self.margin).smoothed(0.25)]
        return [replace(self, share=0.0).smoothed(1.0)]


def _is_true_class(scores: Tensor, labels: Tensor) -> Tensor:
    n_scores = scores.shape[-1]
    first = 1 if n_scores == 1 else 0
    classes = torch.arange(first, first + n_scores, device=scores.device)
    return labels[:, None] == classes


def _sum_over_others(terms: Tensor, labels: Tensor) -> Tensor:
    return terms.masked_fill(_is_true_class(terms, labels), 0).sum(-1)
