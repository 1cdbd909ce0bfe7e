# As 0.1 had it, so that what that release began can go on. Never change it.
entries:
  - name: ours
    title: PhaseFlow
  - name: published
    title: Published recipe
    model:
      view: {crop_spacing_mm: null, frame_spacing: time}
      phase: {kind: open, template: mean_phase}
      flow: {query_tau: 1.0}
      decoder: {squaring_steps: 7, sees_flow_features: false, periodic: false}
      anatomy_widths: null
      ef_control: false
      unfold: false
    training:
      image_loss_tau: random
      losses: {flow: 1.0, image: 1.0, bending: 0.001, volume: 2.0, intensity: 0.0, labels: 0.0, stretch: 0.0}
      motion: {augment: false}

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
  - name: diffusion
    title: Video diffusion
    method: diffusion

  - name: no_anatomy
    title: PhaseFlow without anatomy conditioning
    model: {anatomy_widths: null}
  - name: no_ef_control
    title: PhaseFlow without EF control
    model: {ef_control: false}
