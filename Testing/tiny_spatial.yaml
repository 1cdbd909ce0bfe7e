# The preset standard, with every stage at a size that trains in seconds.
model:
  name: tiny
  locator: {spacing_mm: 6.0, size: 32, widths: [8, 16, 16]}
  segmenter: {spacing_mm: 3.0, size: 60, widths: [16, 16, 24]}
  spatial: {size: 32, widths: [16, 16], draw_widths: [8, 8]}
  appearance: {widths: [8, 8]}
  calibration: false
training:
  precision: 32-true
  locator: {steps: 100, batch_size: 8, learning_rate: 0.02}
  segmenter: {steps: 160, batch_size: 8, learning_rate: 0.02}
  motion: {steps: 60, batch_size: 10, learning_rate: 0.01}
  appearance: {steps: 30, batch_size: 4, learning_rate: 0.01}
