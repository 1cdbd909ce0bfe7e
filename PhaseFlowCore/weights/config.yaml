format_version: 2
model:
  name: standard
  locator:
    spacing_mm: 3.0
    size: 96
    widths: [16, 32, 48, 64]
    any_size: false
  segmenter:
    spacing_mm: 1.25
    size: 160
    widths: [32, 48, 80, 128]
    any_size: false
  view: {crop_spacing_mm: 2.0, size: 96, frames: 6, frame_spacing: phase, edge_fade: true}
  phase: {kind: closed, template: mean_curve}
  vae:
    widths: [16, 32]
    blocks: 1
    latent_channels: 4
    patch: 4
    cyclic_time: true
  flow:
    widths: [32, 48]
    blocks: 1
    heads: 2
    phase_tokens: 4
    anchor_noise: 0.1
    query_tau: 0.0
    cyclic_time: true
    noise_at_inference: false
  decoder:
    widths: [64, 32, 16]
    initial_scale: 10.0
    squaring_steps: 6
    sees_flow_features: true
    periodic: true
  anatomy_widths: [32, 48, 64, 96]
  ef_control: true
  unfold: true
  spatial:
    size: 96
    widths: [32, 48, 64, 96]
    draw_widths: [24, 32, 48]
    through_plane: true
  pooled_priors: true
training:
  seed: 42
  precision: auto
  network_splits: [train]
  image_loss_tau: query
  losses: {kl: 1.0e-06, flow: 0.5, image: 1.0, bending: 1.0, volume: 1.0, intensity: 10.0,
    labels: 3.0, stretch: 20.0, path: 1.0, between_slices: 0.05, folds: 20.0, wall_volume: 0.3}
  locator: {optimizer: muon, learning_rate: 0.006, weight_decay: 0.02, batch_size: 16,
    steps: 3000, epochs: null, warmup: 0.03, augment: true, minutes: null}
  segmenter: {optimizer: muon, learning_rate: 0.006, weight_decay: 0.04, batch_size: 12,
    steps: 12000, epochs: null, warmup: 0.03, augment: true, minutes: null}
  vae: {optimizer: muon, learning_rate: 0.003, weight_decay: 0.02, batch_size: 4,
    steps: 800, epochs: null, warmup: 0.03, augment: true, minutes: null}
  motion: {optimizer: muon, learning_rate: 0.003, weight_decay: 0.05, batch_size: 20,
    steps: 5000, epochs: null, warmup: 0.03, augment: true, minutes: null}
  expert_masks: true
  model_label_weight: 0.4
  template_splits: [train, val]
  template_curves: heart
  score_size: null
groups: {cohort: acdc, all_five: true}
sha256: {}
