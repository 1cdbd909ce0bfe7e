"""From a Synthesis to nodes of the scene and their views, and back."""
