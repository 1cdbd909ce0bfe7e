"""From the nodes of the scene to what the engine takes, in world coordinates."""
