"""Train a model: the stages that all methods share, and those of each method in spatial/ and paper/."""
