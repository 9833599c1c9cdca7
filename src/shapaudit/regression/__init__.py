"""Families, terms, the design and the solver."""
