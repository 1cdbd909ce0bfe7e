# The shipped model, which moves the whole stack in three dimensions. It is laid over compact.yaml, whose settings
# view, phase, vae, flow, decoder, anatomy_widths and unfold it does not use.
model:
  name: standard
  locator: {any_size: true}
  segmenter: {spacing_mm: 1.35, size: 128, any_size: true}
  spatial: {size: 96, widths: [32, 48, 64, 96], draw_widths: [24, 32, 48], through_plane: true}
  pooled_priors: true
training:
  losses:
    {flow: 0.35, path: 1.0, image: 1.0, intensity: 15.0, labels: 6.0, volume: 1.0, bending: 1.0, between_slices: 0.03,
     stretch: 20.0, pinching: 3.0, folds: 20.0, wall_volume: 0.3}
  locator: {steps: 1800}
  segmenter: {steps: 6000, weight_decay: 0.04}
  motion: {batch_size: 20, steps: 2100, weight_decay: 0.05}
