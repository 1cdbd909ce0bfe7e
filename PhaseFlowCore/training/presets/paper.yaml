# The published sizes and settings. It needs a GPU and whole cines.
# The paper gives no sizes for the segmenter, the decoder's widths or the VAE's batch; those are ours.
model:
  name: paper
  method: paper
  locator: {spacing_mm: 3.0, size: 96, widths: [16, 32, 48, 64], neighbours: false, artefacts: false}
  segmenter: {spacing_mm: 1.25, size: 160, widths: [32, 64, 128, 256], neighbours: false, artefacts: false}
  view: {crop_spacing_mm: null, size: 128, frames: 30, frame_spacing: time, edge_fade: false}
  phase: {kind: open, template: mean_phase}
  vae: {widths: [64, 128, 256, 256], blocks: 2, latent_channels: 4, patch: 1, cyclic_time: false}
  flow:
    {widths: [128, 256], blocks: 2, heads: 8, phase_tokens: 4, anchor_noise: 0.1, query_tau: 1.0, cyclic_time: false, noise_at_inference: true}
  decoder: {widths: [128, 64, 32, 16], initial_scale: 10.0, squaring_steps: 7, sees_flow_features: false, periodic: false}
  anatomy_widths: null
  ef_control: false
  unfold: false
  pooled_priors: false
training:
  seed: 42
  precision: auto
  network_splits: [train]
  image_loss_tau: random
  expert_masks: false
  model_label_weight: 1.0
  template_splits: [train]
  template_curves: slices
  score_size: 128
  losses: {kl: 1.0e-6, flow: 1.0, image: 1.0, bending: 0.001, volume: 2.0, intensity: 0.0, labels: 0.0, stretch: 0.0}
  locator: &segmentation
    {optimizer: adamw, learning_rate: 0.002, weight_decay: 0.01, batch_size: 16, steps: null, epochs: 100, warmup: 0.03, augment: true}
  segmenter: *segmentation
  vae: &published
    {optimizer: adamw, learning_rate: 1.0e-4, weight_decay: 1.0e-4, batch_size: 4, steps: null, epochs: 100, warmup: 0.0, augment: false}
  motion: {<<: *published, epochs: 200}
