"""A convolutional LSTM that starts from the ED features and steps through the cycle."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from PhaseFlowCore.experiment.rivals.frames import EMBEDDING, FrameMaker, Painter
from PhaseFlowCore.model.config import ModelConfig


class ConvLstm(FrameMaker):
    def __init__(self, config: ModelConfig, widths: Sequence[int]) -> None:
        super().__init__(config, widths)
        width = widths[2]
        self.start = nn.Conv2d(width, 2 * width, 1)
        self.from_ed, self.from_hidden = (nn.Conv2d(width, 4 * width, 3, padding=1) for _ in range(2))
        self.from_phase = nn.Linear(EMBEDDING, 4 * width)
        self.painter = Painter(widths)

    def changes(self, levels: list[Tensor], phase: Tensor) -> Tensor:
        hidden, cell = self.start(levels[2]).tanh().chunk(2, 1)
        from_ed, states = self.from_ed(levels[2]), []
        for from_phase in self.from_phase(phase)[..., None, None].unbind(1):
            admit, keep, emit, candidate = (from_ed + from_phase + self.from_hidden(hidden)).chunk(4, 1)
            cell = (keep + 1).sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = emit.sigmoid() * cell.tanh()
            states.append(hidden)
        return self.painter(torch.stack(states, 1), levels)
