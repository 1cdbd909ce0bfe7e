"""Many patients: their layouts on disk, manifests, splits, the cache and the table of their results."""
