# The rows of the paper's tables, and the flow queried where inference really starts.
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
  - {name: ddpm, title: "EchoDiff: a DDPM from the ED labels", method: ddpm}
  - {name: tau_0, title: Queried at tau = 0, model: {flow: {query_tau: 0.0}}, training: {image_loss_tau: query}}
