"""Segmentation, the heart's pose and orientation, and the propagation of a user's labels."""
