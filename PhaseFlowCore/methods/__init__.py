"""The two methods that predict motion, their priors, and the model folder that holds one of them."""
