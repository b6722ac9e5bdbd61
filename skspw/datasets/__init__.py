"""The Letter Recognition data, and two synthetic problems (Zhang and Agarwal, 2020)."""

from ._letter import load_letter
from ._synthetic import make_linear_cube, make_linear_disk

__all__ = ["load_letter", "make_linear_cube", "make_linear_disk"]
