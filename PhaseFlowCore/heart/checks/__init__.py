"""Is this one whole short-axis heart, in a cine's contrast, at the size and phase that are claimed?"""
