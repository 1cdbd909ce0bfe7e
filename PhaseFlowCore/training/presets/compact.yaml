# The published method with our improvements, sized for two CPU cores.
model:
  name: compact
  method: paper
  locator: {spacing_mm: 3.0, size: 96, widths: [16, 32, 48, 64], neighbours: false, artefacts: false}
  segmenter: {spacing_mm: 1.25, size: 160, widths: [32, 48, 80, 128], neighbours: false, artefacts: false}
  view: {crop_spacing_mm: 2.0, size: 96, frames: 6, frame_spacing: phase, edge_fade: true}
  phase: {kind: closed, template: mean_curve}
  vae: {widths: [16, 32], blocks: 1, latent_channels: 4, patch: 4, cyclic_time: true}
  flow:
    {widths: [32, 48], blocks: 1, heads: 2, phase_tokens: 4, anchor_noise: 0.1, query_tau: 0.0, cyclic_time: true, noise_at_inference: false}
  decoder: {widths: [64, 32, 16], initial_scale: 10.0, squaring_steps: 6, sees_flow_features: true, periodic: true}
  anatomy_widths: [32, 48, 64, 96]
  ef_control: true
  unfold: true
  pooled_priors: false
training:
  seed: 42
  precision: auto
  network_splits: [train]
  image_loss_tau: query
  expert_masks: true
  model_label_weight: 0.4
  template_splits: [train, val]
  template_curves: heart
  score_size: null
  losses: {kl: 1.0e-6, flow: 1.0, image: 1.0, bending: 1.0, volume: 2.0, intensity: 20.0, labels: 2.0, stretch: 50.0}
  locator: &schedule
    {optimizer: muon, learning_rate: 0.006, weight_decay: 0.02, batch_size: 16, steps: 1500, epochs: null, warmup: 0.03, augment: true}
  segmenter: {<<: *schedule, batch_size: 12, steps: 5000}
  vae: {<<: *schedule, learning_rate: 0.003, batch_size: 4, steps: 800}
  motion: {<<: *schedule, learning_rate: 0.003, batch_size: 8, steps: 1600}
