"""The working set: a copy of the rows that are still moving, for repeated sweeps.

With a hinge, a row near the optimum has non-zero dual variables in two or three
classes, however many there are. The copy keeps only those classes, so a step costs a
small fraction of a full one. This is shrinking, as in Keerthi, Sundararajan, Chang,
Hsieh and Lin (2008), A sequential dual method for large scale multi-class linear SVMs.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy import ndarray

from ..._engines.kernels.layout import DUALS, LABEL
from .variables import RowStates

_FEW_CLASSES = 8
"""Up to this number of classes, all are kept, as dropping some would save too
little."""
_GROUP_WIDTHS = 4 ** np.arange(1, 8)
"""The limits on the number of classes by which rows are grouped. Every row of a group
costs as much as its widest."""
_SCALARS = slice(LABEL + 1, DUALS)
"""The columns of a row's state that do not depend on the order of its classes."""


@contextmanager
def working_set(
    source: RowStates, positions: ndarray, has_sparse_duals: bool
) -> Iterator[list[RowStates]]:
    """Copy the rows at `positions` into groups, and copy their states back at the end.

    `has_sparse_duals` says whether most dual variables are exactly zero.
    """
    n_scores = source.values.shape[2]
    if not has_sparse_duals or n_scores <= _FEW_CLASSES:
        rows = source.zeros_like(positions, n_scores)
        rows.states[:] = source.states[positions]
        yield [rows]
        source.states[positions] = rows.states
        return

    is_rival = _active_rivals(source, positions)
    group_of = np.searchsorted(_GROUP_WIDTHS, 1 + is_rival.sum(axis=1))
    masks = [group_of == group for group in np.unique(group_of)]
    groups = [_gather(source, positions[mask], is_rival[mask]) for mask in masks]
    yield groups
    for rows, mask in zip(groups, masks, strict=True):
        _scatter(rows, source, positions[mask])


def _active_rivals(source: RowStates, positions: ndarray) -> ndarray:
    """Return an (n_rows, n_classes) mask of the active classes other than the label."""
    labels = source.states[positions, LABEL, None].astype(np.intp)
    leaders = labels + source.leaders[positions].astype(np.intp)
    is_rival = source.values[positions].any(axis=1)
    np.put_along_axis(is_rival, leaders, True, axis=1)
    np.put_along_axis(is_rival, labels, False, axis=1)
    return is_rival


def _gather(source: RowStates, positions: ndarray, is_rival: ndarray) -> RowStates:
    """Copy some rows, with the label's class in slot 0 and its rivals in the next."""
    counts, labels = is_rival.sum(axis=1), source.states[positions, LABEL]
    # A single slot would be mistaken for the single score of a binary problem.
    n_slots = 1 + max(1, counts.max())
    classes = np.full((len(positions), n_slots), -1, np.int32)
    classes[:, 0] = labels
    classes[:, 1:][np.arange(1, n_slots) <= counts[:, None]] = np.nonzero(is_rival)[1]

    rows = source.zeros_like(positions, n_slots, classes)
    rows.states[:, _SCALARS] = source.states[positions, _SCALARS]
    at, slots = np.nonzero(classes >= 0)
    rows.values[at, :, slots] = source.values[positions[at], :, classes[at, slots]]
    leaders = labels[:, None] + source.leaders[positions]
    rows.leaders[:] = (classes[:, None] == leaders[..., None]).argmax(axis=2)
    return rows


def _scatter(rows: RowStates, target: RowStates, positions: ndarray) -> None:
    """Undo `_gather`. Steps change neither the label nor the leaders."""
    assert rows.classes is not None
    target.states[positions, _SCALARS] = rows.states[:, _SCALARS]
    at, slots = np.nonzero(rows.classes >= 0)
    classes = rows.classes[at, slots]
    target.values[positions[at], :, classes] = rows.values[at, :, slots]
