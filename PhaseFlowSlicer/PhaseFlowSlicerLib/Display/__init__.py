"""What the views show of a result, and what they say about it."""
