# As 0.1 had it, so that what that release began can go on. Never change it.
rival_widths: [64, 128, 256, 256]
entries:
  - {name: published, title: PhaseFlow as published}
  - {name: a1, title: "A1: VAE decoder in place of the warp", method: vae_decoder}
  - {name: a2, title: "A2: linear phase", model: {phase: {kind: linear}}}
  - {name: a3, title: "A3: no image loss", training: {losses: {image: 0.0}}}
  - {name: a4, title: "A4: no volume loss", training: {losses: {volume: 0.0}}}
  - {name: direct_registration, title: Direct registration, method: direct_registration}
  - {name: convlstm, title: ConvLSTM, method: convlstm}
  - {name: cvae, title: CVAE, method: cvae}
  - {name: diffusion, title: Video diffusion, method: diffusion, model: {ef_control: true}}
  - {name: tau_0, title: Queried at tau = 0, model: {flow: {query_tau: 0.0}}, training: {image_loss_tau: query}}
