"""Pure functions on motion: phase, integration, warping, Jacobians. No files."""
