"""The checks on an input, the estimate of contour quality, and the repairs that a user can accept."""
