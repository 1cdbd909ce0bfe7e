"""What was acquired of one heart: the study, its labels, its anatomy, and the checks on it."""
