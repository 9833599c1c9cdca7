"""Threads, clusters and compilation."""
