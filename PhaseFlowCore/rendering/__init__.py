"""From motion to images: the warp, the filling of gaps, and the generated appearance."""
