# The shipped model: the spatial method, which moves the whole stack in three dimensions.
model:
  name: standard
  method: spatial
  locator: {spacing_mm: 3.0, size: 96, widths: [16, 32, 64, 96], neighbours: true, artefacts: false}
  segmenter: {spacing_mm: 1.35, size: 112, widths: [32, 64, 96, 128], neighbours: true, artefacts: true}
  ef_control: true
  spatial: {size: 96, widths: [32, 48, 64, 96], draw_widths: [24, 32, 48], through_plane: true, long_axis_prior: true}
  appearance: {widths: [48, 80, 128]}
  calibration: true
training:
  seed: 42
  precision: auto
  network_splits: [train]
  score_size: null
  locator: &schedule
    {optimizer: muon, learning_rate: 0.006, weight_decay: 0.02, batch_size: 16, steps: 2200, epochs: null, warmup: 0.03, augment: true}
  segmenter: {<<: *schedule, learning_rate: 0.005, weight_decay: 0.04, steps: 18800}
  motion: {<<: *schedule, learning_rate: 0.003, weight_decay: 0.05, batch_size: 20, steps: 4700}
  appearance: {<<: *schedule, learning_rate: 0.002, weight_decay: 0.05, batch_size: 24, steps: 20000}
  losses:
    {flow: 0.35, path: 1.0, image: 1.0, intensity: 15.0, labels: 6.0, volume: 1.0, bending: 1.0, between_slices: 0.03,
     stretch: 20.0, pinching: 3.0, folds: 20.0, wall_volume: 0.4}
