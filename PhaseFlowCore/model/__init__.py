"""A model folder: its configuration, networks, prior and timing."""
