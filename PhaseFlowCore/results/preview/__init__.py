"""The moving picture of a result: three slices with contours above the volume curve. No torch."""
