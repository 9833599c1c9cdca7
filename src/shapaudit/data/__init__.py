"""The input boundary: frames, samples, batches, column roles and bins."""
