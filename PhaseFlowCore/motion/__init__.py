"""From what was acquired to the motion of the whole beat."""
