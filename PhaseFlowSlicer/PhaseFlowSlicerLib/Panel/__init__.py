"""The module panel. The widgets hold no state of their own: they are redrawn from the scene."""
