"""From motion to images: the warp of one stack, the filling of gaps, and fresh noise."""
