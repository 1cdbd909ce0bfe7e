"""The settings, samples and stages with which the published method is trained."""
