"""Train a small network on Letter, one-vs-all over its shared piecewise scores."""

import torch

from skspw.datasets import load_letter
from skspw.nn import SurrogateLoss

X, y = map(torch.from_numpy, load_letter(return_X_y=True))
X = ((X - X[:15_000].mean(0)) / X[:15_000].std(0)).float()

torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Linear(16, 128), torch.nn.ReLU(), torch.nn.Linear(128, 26)
)
optimizer = torch.optim.AdamW(network.parameters(), lr=0.01)
# From a random start, a shared loss can stall at a network that predicts only a few
# classes. The warm-up starts from cross-entropy, which separates all of them first.
criterion = SurrogateLoss("ova_logistic", shared_piecewise=True, warmup_steps=150)

for _ in range(10):
    for batch in torch.randperm(15_000).split(128):
        optimizer.zero_grad()
        criterion(network(X[batch]), y[batch]).backward()
        optimizer.step()

# The map keeps the argmax, so prediction does without it.
accuracy = (network(X[15_000:]).argmax(1) == y[15_000:]).float().mean().item()
print(f"test accuracy {accuracy:.4f}")
