import copy

import lazuli  # noqa: F401
import torch
from torch import nn


class Training:
    def __init__(self, device="lazy"):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 8)).to(device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1, momentum=0.9, foreach=False)
        self.x = torch.randn(128, 64).to(device)

    def step(self, extra=lambda: 0):
        self.optimizer.zero_grad()
        (self.model(self.x).square().mean() + extra()).backward()
        self.optimizer.step()

    def assert_has_taken(self, steps):
        eager = Training("cpu")
        for _ in range(steps):
            eager.step()
        torch.testing.assert_close(
            copy.deepcopy(self.model).cpu().state_dict(), eager.model.state_dict()
        )
