"""The settings, samples and stages with which the spatial method is trained."""
