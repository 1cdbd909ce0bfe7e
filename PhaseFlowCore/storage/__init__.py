"""Locks, atomic writes and the ownership of folders, for results, cohorts, training and experiments alike."""
