"""Seeded, vectorised test data, made in chunks."""

from mysqllab.data import column

__all__ = ["column"]
