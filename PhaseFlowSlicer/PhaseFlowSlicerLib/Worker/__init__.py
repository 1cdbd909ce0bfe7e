"""The child process that runs the engine, and how Slicer talks to it. Nothing here imports slicer or qt."""
