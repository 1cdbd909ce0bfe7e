# As 0.1 had it, so that what that release began can go on. Never change it.
training:
  locator: &gentle {learning_rate: 3.0e-4, steps: 200, epochs: null, minutes: null, warmup: 0.1}
  segmenter: {<<: *gentle, steps: 600}
  motion: {<<: *gentle, steps: 600}
