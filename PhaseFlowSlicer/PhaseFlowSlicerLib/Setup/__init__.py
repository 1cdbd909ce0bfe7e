"""Getting the Python packages that the worker needs, without touching those that Slicer has."""
