"""Models that are known only through their predictions."""
