# Each entry starts from the preset, or from the entry that it is based on, and lists what differs.
entries:
  - name: ours
    title: PhaseFlow
  - name: published
    title: Published recipe
    model:
      view: {crop_spacing_mm: null, frame_spacing: time, edge_fade: false}
      phase: {kind: open, template: mean_phase}
      flow: {query_tau: 1.0, cyclic_time: false, noise_at_inference: true}
      decoder: {squaring_steps: 7, sees_flow_features: false, periodic: false}
      anatomy_widths: null
      ef_control: false
      unfold: false
    training:
      image_loss_tau: random
      expert_masks: false
      model_label_weight: 1.0
      template_splits: [train]
      template_curves: slices
      losses: {flow: 1.0, image: 1.0, bending: 0.001, volume: 2.0, intensity: 0.0, labels: 0.0, stretch: 0.0}
      motion: {augment: false}

  # EF control would scale away much of what these change, so they start from the model without it.
  - name: a1
    title: "A1: VAE decoder in place of the warp"
    based_on: no_ef_control
    method: vae_decoder
  - name: a2
    title: "A2: linear phase"
    based_on: no_ef_control
    model: {phase: {kind: linear}}
  - name: a3
    title: "A3: no image loss"
    based_on: no_ef_control
    training: {losses: {image: 0.0, intensity: 0.0}}
  - name: a4
    title: "A4: no volume loss"
    based_on: no_ef_control
    training: {losses: {volume: 0.0, labels: 0.0}}

  - name: direct_registration
    title: Direct registration
    based_on: no_ef_control
    method: direct_registration
  - name: convlstm
    title: ConvLSTM
    based_on: no_ef_control
    method: convlstm
  - name: cvae
    title: CVAE
    based_on: no_ef_control
    method: cvae
  - name: ddpm
    title: "EchoDiff: a DDPM from the ED labels"
    based_on: no_ef_control
    method: ddpm
  # It is told an EF, so it keeps that condition.
  - name: diffusion
    title: Diffusion from the ED image and EF
    method: diffusion

  - name: no_anatomy
    title: PhaseFlow without anatomy conditioning
    model: {anatomy_widths: null}
  - name: no_ef_control
    title: PhaseFlow without EF control
    model: {ef_control: false}
