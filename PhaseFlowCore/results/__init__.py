"""A result, its folder and its files. No torch."""
