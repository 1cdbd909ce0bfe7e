"""Images with their geometry, and the files that hold them. Nothing here imports torch."""
