"""An esque layer in a PyTorch model, trained on scikit-learn's two moons.

python examples/interop/torch_layer.py
"""

from pathlib import Path

import torch
from sklearn.datasets import make_moons

import esque
import esque.torch

radial = esque.torch.wrap(esque.load(Path(__file__).with_name("radial.esq")).radial)


class Radial(torch.nn.Module):
    def __init__(self, inputs, centres):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.randn(centres, inputs))
        self.log_width = torch.nn.Parameter(torch.zeros(centres))

    def forward(self, x):
        return radial(self.centres, self.log_width, x)


def moons(seed):
    x, y = make_moons(300, noise=0.15, random_state=seed)
    return torch.tensor(x, dtype=torch.float32), torch.tensor(y)


def train(steps=200):
    """The accuracy on points that training did not see."""
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small to gain from more
    model = torch.nn.Sequential(Radial(2, 12), torch.nn.Linear(12, 2))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    x, y = moons(seed=0)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimiser.step()
    x, y = moons(seed=1)
    return (model(x).argmax(1) == y).float().mean().item()


if __name__ == "__main__":
    print(f"held-out accuracy: {train():.1%}")
