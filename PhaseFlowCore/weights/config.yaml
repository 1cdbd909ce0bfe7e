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
    long_axis_prior: true
  method: spatial
  appearance: {widths: [48, 80, 128]}
  calibration: true
training:
  seed: 42
  precision: auto
  network_splits: [train]
  losses: {flow: 0.35, image: 1.0, bending: 1.0, volume: 1.0, intensity: 15.0, labels: 6.0,
    stretch: 20.0, path: 1.0, between_slices: 0.03, pinching: 3.0, folds: 20.0, wall_volume: 0.4}
  locator: {optimizer: muon, learning_rate: 0.006, weight_decay: 0.02, batch_size: 16,
    steps: 2206, epochs: null, warmup: 0.03, augment: true, minutes: null}
  segmenter: {optimizer: muon, learning_rate: 0.005, weight_decay: 0.04, batch_size: 16,
    steps: 18777, epochs: null, warmup: 0.03, augment: true, minutes: null}
  motion: {optimizer: muon, learning_rate: 0.003, weight_decay: 0.05, batch_size: 20,
    steps: 4700, epochs: null, warmup: 0.03, augment: true, minutes: null}
  appearance: {optimizer: muon, learning_rate: 0.002, weight_decay: 0.05, batch_size: 24,
    steps: 20000, epochs: null, warmup: 0.03, augment: true, minutes: null}
  score_size: null
groups: {cohort: acdc, all_five: true}
sha256:
  appearance.safetensors: bbc6ac6f9a0d62a914345b94ecf78ddac4ced690a7e8a02c4f635100a0b320ca
  calibration.json: a245710d3d9dbf3c2462af1e0c95209cac0de6219378420547a1685b383cc1eb
  locator.safetensors: 65eb7a1c396e121ebfd776912e652a595768c72bf992e4f4e0f40ecfb3d6a1a8
  motion.safetensors: 2b9399f21f87b16cbffbb6ad6d41a6a8be80c1fc62c6cefbc1b191acdd1daff6
  prior.json: 8bf1fbfebb6cc32a50f0f1f25d383a9af85547ad6fb35a24d009cb15e3d8e782
  rhythm.json: 198a0414b9d6c432ac96f368c4e34f5450a975462bc3ed3d977dbc52e460a446
  segmenter.safetensors: 98c9e1386eb312ec84bf8930d1c299458f556726e7d5e0ae523b1452055610af
  strength.json: 2b5f1d16a113b2408edd56eb87b17a2094d5f5d43706faf94014183a50929e28
