# The preset compact, with every stage at a size that trains in seconds.
model:
  name: tiny
  locator: {spacing_mm: 6.0, size: 32, widths: [8, 16, 16]}
  segmenter: {spacing_mm: 3.0, size: 60, widths: [16, 16, 24]}
  view: {crop_spacing_mm: 6.0, size: 32, frames: 4}
  vae: {widths: [8, 8], patch: 2}
  flow: {widths: [8, 16], heads: 1}
  decoder: {widths: [16, 16], squaring_steps: 4}
  anatomy_widths: [16, 16]
training:
  precision: 32-true
  locator: {steps: 100, batch_size: 8, learning_rate: 0.02}
  segmenter: {steps: 160, batch_size: 8, learning_rate: 0.02}
  vae: {steps: 30, batch_size: 2, learning_rate: 0.01}
  motion: {steps: 80, batch_size: 4, learning_rate: 0.01}
