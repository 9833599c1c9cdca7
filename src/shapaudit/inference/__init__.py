"""From per-row scores to covariances, intervals and tests."""
