"""What a solver returns."""

import enum
from dataclasses import dataclass

from torch import Tensor


class Status(enum.Enum):
    """Why a solver stopped."""

    FINISHED = enum.auto()
    OUT_OF_ITERATIONS = enum.auto()
    STALLED = enum.auto()
    """No step lowered the objective, though the gradient promised that one would."""


@dataclass(frozen=True)
class Solution:
    point: Tensor
    history: list[float]
    """The value being minimised, after each iteration."""
    status: Status
