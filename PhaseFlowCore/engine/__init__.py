"""The one way from images to a heartbeat, and the public functions."""
