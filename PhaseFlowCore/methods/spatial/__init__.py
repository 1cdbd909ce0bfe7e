"""The shipped method: one network that tracks and predicts the motion of the whole stack in three dimensions."""
