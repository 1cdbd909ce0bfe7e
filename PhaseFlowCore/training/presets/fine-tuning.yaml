# Laid over the recipe of the model that `train --from` adapts: short and gentle, so that it keeps what it knew.
# A stage that the model lacks has nothing to keep, and is trained from the start by its whole schedule.
training:
  locator: &gentle {learning_rate: 3.0e-4, steps: 200, epochs: null, minutes: null, warmup: 0.1}
  segmenter: {<<: *gentle, steps: 600}
  motion: {<<: *gentle, steps: 600}
  appearance: {<<: *gentle, steps: 600}
