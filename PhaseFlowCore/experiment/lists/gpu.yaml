# Settings for the standard list on a GPU, where a larger batch costs little more. Give this file as --config.
training:
  motion: {batch_size: 40}
  vae: {batch_size: 16, minutes: 0.8}
