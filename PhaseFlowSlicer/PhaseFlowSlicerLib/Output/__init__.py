"""From the engine's result to nodes of the scene and their views, and back."""
