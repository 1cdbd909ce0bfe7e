"""Grids, fields and masks: resample, integrate, warp, invert, Jacobians. Pure functions, no files."""
