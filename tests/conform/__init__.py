"""Judges a running daemon by NumPy and exact arithmetic.

The oracle here follows docs/semantics.md and shares nothing with the registry, so it can catch a
wrong formula or rule that every backend has in common.
"""
