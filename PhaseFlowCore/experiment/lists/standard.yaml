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

  # The rest move or paint each slice within its plane, and so start from the compact preset.
  - name: slicewise
    title: The paper's method, compact
    model: {method: paper}
  - name: published
    title: Published recipe
    based_on: slicewise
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

  # As in the paper, the other methods are told no EF.
  - {name: direct_registration, title: Direct registration, method: direct_registration, model: {ef_control: false}}
  - {name: convlstm, title: ConvLSTM, method: convlstm, model: {ef_control: false}}
  - {name: cvae, title: CVAE, method: cvae, model: {ef_control: false}}
  - {name: ddpm, title: "EchoDiff: a DDPM from the ED labels", method: ddpm, model: {ef_control: false}}
