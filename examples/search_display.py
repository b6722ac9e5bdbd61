"""Draw how each loss fares on Letter, for the guide."""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skspw import LinearClassifierCV, WeightDecayDisplay
from skspw.datasets import load_letter

X, y = load_letter(return_X_y=True)
search = LinearClassifierCV(weight_decays=np.geomspace(1e-3, 10, 5))
model = make_pipeline(StandardScaler(), search).fit(X[:5000], y[:5000])
display = WeightDecayDisplay.from_estimator(model)
display.figure_.savefig("search.png", dpi=100)
