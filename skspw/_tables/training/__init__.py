"""The members that fit a table, and their feature maps. Importing it loads torch."""

from .additive import AdditiveMembers
from .kernels import kernel_members
from .nystroem import KernelMaker
from .search import TableSearch

__all__ = ["AdditiveMembers", "KernelMaker", "TableSearch", "kernel_members"]
