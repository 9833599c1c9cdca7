"""The checks. Each calls public functions only, and sets what they say against a known truth."""

from benchmarks.proving.checks import (
    causal,
    curves,
    importance,
    interactions,
    performance,
    pricing,
    verdicts,
    versions,
)
from benchmarks.proving.trials import CHECKS

__all__ = [
    "CHECKS",
    "causal",
    "curves",
    "importance",
    "interactions",
    "performance",
    "pricing",
    "verdicts",
    "versions",
]
