"""The model folder, anatomy, the engine and its result."""
