"""Many patients: their layouts on disk, manifests, splits and the cache."""
