"""Helpers that are independent of the losses and the solvers."""

CHUNK_VALUES = 2**20
"""The approximate number of values per chunk of a large array, to keep copies small."""
