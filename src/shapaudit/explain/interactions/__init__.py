"""Pairs of features that interact, in a model and in the outcome."""
