"""Write the fixtures of `skspw.nn`. Those of earlier formats are never rewritten."""

import pickle
from pathlib import Path

import numpy as np
import torch

from skspw import OvASharedPiecewiseClassifier, SurrogateLinearClassifier
from skspw._persistence import FORMAT_VERSION
from skspw.nn import SharedPiecewise, SurrogateLoss

LINEAR = SurrogateLinearClassifier._LOSSES
SHARED = OvASharedPiecewiseClassifier._LOSSES

random = np.random.default_rng(0)
scores, target = random.standard_normal((8, 3)), random.integers(3, size=8)
options = {"weight": torch.tensor([1.0, 2.0, 0.5]), "ignore_index": 2, "q": 0.4}
criteria = [SurrogateLoss(name, **options) for name in LINEAR]
criteria += [SurrogateLoss(f"ova_{name}", shared_piecewise=True) for name in SHARED]
values = [loss(torch.tensor(scores), torch.tensor(target)).item() for loss in criteria]

folder = Path(__file__).parent / f"format{FORMAT_VERSION}" / "nn"
folder.mkdir()
warming = SurrogateLoss("ova_hinge", shared_piecewise=True, warmup_steps=5)
for _ in range(3):
    warming(torch.tensor(scores), torch.tensor(target))
stored = {"criteria": criteria, "layer": SharedPiecewise(dim=0), "warming": warming}
(folder / "modules.pickle").write_bytes(pickle.dumps(stored, protocol=4))
rest = [warming(torch.tensor(scores), torch.tensor(target)).item() for _ in range(4)]
np.savez(folder / "modules.npz", scores=scores, target=target, values=values, rest=rest)
