"""One reader per model library. Each returns a `Model`, or None if it cannot take one apart."""
