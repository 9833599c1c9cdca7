"""What a feature adds to the others: permutation importance and redundancy."""
