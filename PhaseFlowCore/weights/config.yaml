format_version: 3
model:
  name: standard
  locator:
    spacing_mm: 3.0
    size: 96
    widths: [16, 32, 64, 96]
    neighbours: true
    artefacts: false
  segmenter:
    spacing_mm: 1.35
    size: 112
    widths: [32, 64, 96, 128]
    neighbours: true
    artefacts: true
  ef_control: true
  spatial:
    size: 96
    widths: [32, 48, 64, 96]
    draw_widths: [24, 32, 48]
    through_plane: true
    long_axis_prior: false
  method: spatial
  appearance: null
  calibration: true
training:
  seed: 42
  precision: auto
  network_splits: [train]
  losses: {flow: 0.35, image: 1.0, bending: 1.0, volume: 1.0, intensity: 15.0, labels: 6.0,
    stretch: 20.0, path: 1.0, between_slices: 0.03, pinching: 3.0, folds: 20.0, wall_volume: 0.3}
  locator: {optimizer: muon, learning_rate: 0.006, weight_decay: 0.02, batch_size: 16,
    steps: 2206, epochs: null, warmup: 0.03, augment: true, minutes: null}
  segmenter: {optimizer: muon, learning_rate: 0.005, weight_decay: 0.04, batch_size: 16,
    steps: 10517, epochs: null, warmup: 0.03, augment: true, minutes: null}
  motion: {optimizer: muon, learning_rate: 0.003, weight_decay: 0.05, batch_size: 20,
    steps: 2100, epochs: null, warmup: 0.03, augment: true, minutes: null}
  appearance: {optimizer: muon, learning_rate: 0.002, weight_decay: 0.05, batch_size: 24,
    steps: 20000, epochs: null, warmup: 0.03, augment: true, minutes: null}
  score_size: null
groups: {cohort: acdc, all_five: true}
sha256:
  calibration.json: 3afa389e6bfdf7b748981be7b80869ed6a31c18a0c3350867ac9769d5b8d5671
  locator.safetensors: 65eb7a1c396e121ebfd776912e652a595768c72bf992e4f4e0f40ecfb3d6a1a8
  motion.safetensors: 7a114430561240c1be61cb3699e42afe5e4fcebfb806f7f1be849fa20f5fbef7
  prior.json: 797da9b05221f54541cd184884ea0c3ae3c5f67a6245e3b71d9c621b04577477
  rhythm.json: 198a0414b9d6c432ac96f368c4e34f5450a975462bc3ed3d977dbc52e460a446
  segmenter.safetensors: bef57bec795f822a58c55e422a165dbbadddf93e15cccd4541573988c2b201d7
  strength.json: 95b813e513858e411c7bd6e345606e7985f6c7ac8fa1f5dae2590c572502fb96
