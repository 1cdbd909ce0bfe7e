# Each entry starts from the preset, or from the entry that it is based on, and lists what differs.
entries:
  - name: ours
    title: PhaseFlow
  - name: no_flow
    title: Without the flow
    model: {spatial: {draw_widths: null}}
    training: {losses: {flow: 0.0}}
  - name: in_plane
    title: In the plane only
    model: {spatial: {through_plane: false}}
  - name: no_long_axis_prior
    title: Without the prior for descent and twist
    model: {spatial: {long_axis_prior: false}}
  - name: no_appearance
    title: Without the appearance flow
    model: {appearance: null}
  - name: first_cohort
    title: Fitted to the first cohort alone
    cohorts: [first]
  - name: no_image_loss
    title: No image loss
    training: {losses: {image: 0.0, intensity: 0.0}}
  - name: no_label_loss
    title: No label or volume loss
    training: {losses: {labels: 0.0, volume: 0.0}}

  # The rows of the paper's tables, at the compact size. As in the paper, none is told an EF: EF control would scale
  # away much of what the ablations change. Each is tested against this one, which stands for the paper's method.
  - name: slicewise
    title: The paper's method, compact
    model: {method: paper, ef_control: false}
  - name: published
    title: Published recipe
    based_on: slicewise
    model:
      view: {crop_spacing_mm: null, frame_spacing: time, edge_fade: false}
      phase: {kind: open, template: mean_phase}
      flow: {query_tau: 1.0, cyclic_time: false, noise_at_inference: true}
      decoder: {squaring_steps: 7, sees_flow_features: false, periodic: false}
      anatomy_widths: null
      unfold: false
    training:
      image_loss_tau: random
      expert_masks: false
      model_label_weight: 1.0
      template_splits: [train]
      template_curves: slices
      losses: {flow: 1.0, image: 1.0, bending: 0.001, volume: 2.0, intensity: 0.0, labels: 0.0, stretch: 0.0}
      motion: {augment: false}
  - name: a1
    title: "A1: VAE decoder in place of the warp"
    based_on: slicewise
    method: vae_decoder
  - name: a2
    title: "A2: linear phase"
    based_on: slicewise
    model: {phase: {kind: linear}}
  - name: a3
    title: "A3: no image loss"
    based_on: slicewise
    training: {losses: {image: 0.0, intensity: 0.0}}
  - name: a4
    title: "A4: no volume loss"
    based_on: slicewise
    training: {losses: {volume: 0.0, labels: 0.0}}
  - {name: direct_registration, title: Direct registration, based_on: slicewise, method: direct_registration}
  - {name: convlstm, title: ConvLSTM, based_on: slicewise, method: convlstm}
  - {name: cvae, title: CVAE, based_on: slicewise, method: cvae}
  - {name: ddpm, title: "EchoDiff: a DDPM from the ED labels", based_on: slicewise, method: ddpm}
