"""Other ways to make a cine. Only the experiment uses them."""
