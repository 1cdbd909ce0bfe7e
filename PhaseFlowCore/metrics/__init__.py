"""Volumes, mass, thickening and strain. It needs no torch."""
