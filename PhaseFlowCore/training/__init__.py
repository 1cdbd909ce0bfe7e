"""Cohorts, losses and the training stages."""
