"""A heartbeat as a table of images, slices by frames, with a record of where each image and its labels came from."""
