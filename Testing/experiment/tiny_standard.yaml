# Spatial and slicewise entries at a size that trains in seconds, on the segmenter of another model.
rival_widths: [16, 16, 16]
model:
  spatial: {size: 32, widths: [8, 16], draw_widths: [8, 8]}
  view: {crop_spacing_mm: 6.0, size: 32, frames: 4}
  vae: {widths: [8, 8], patch: 2}
  flow: {widths: [8, 16], heads: 1}
  decoder: {widths: [16, 16], squaring_steps: 4}
  anatomy_widths: [16, 16]
training:
  vae: {steps: 2, batch_size: 2}
  motion: {steps: 4, batch_size: 4, learning_rate: 0.01}
