"""The comparison of the method with its ablations and with other methods, under one split, seed and budget."""
