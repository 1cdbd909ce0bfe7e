"""Trials of the jobs that take more than ED: images are hidden or spoiled, and what comes back is scored."""
