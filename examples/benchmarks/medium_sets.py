"""The sets of the medium tier: 5,000 to 50,000 rows, in 2 to 200 classes.

Each is a function from the data folder to a training part and a test part, with dense
features in float32. Every transformation is fitted on the training part.
"""

from functools import partial

import numpy as np
import torch
from real_data import Part, load, load_sentences
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import StandardScaler

N_INTENTS = 200


def stored(name, folder, standardise=False):
    split = load(name, folder, standardise=standardise, dtype=np.float32)
    return split.train, split.test


def transformed(parts, transformer):
    transformer.fit(parts[0].X)
    return [Part(transformer.transform(X), y) for X, y in parts]


def standardised(source, folder):
    return transformed(source(folder), StandardScaler())


def network(source, folder):
    """The output of an untrained layer of 512 units, with ReLU and LayerNorm."""
    parts = source(folder)
    torch.manual_seed(0)
    linear = torch.nn.Linear(parts[0].X.shape[1], 512)
    layers = torch.nn.Sequential(linear, torch.nn.ReLU(), torch.nn.LayerNorm(512))
    with torch.no_grad():
        return [Part(layers(torch.from_numpy(X)).numpy(), y) for X, y in parts]


def nystroem(name, folder):
    """500 Nyström features of a Gaussian kernel on the standardised columns."""
    features = Nystroem(n_components=500, random_state=0)
    return transformed(stored(name, folder, standardise=True), features)


def intents(folder):
    """Tf-idf of the sentences of Banking77 and CLINC150, in their first 200 classes."""
    banking, clinc = load_sentences(folder), load_sentences(folder, "clinc150")
    parts = []
    for first, second in (banking.train, clinc.train), (banking.test, clinc.test):
        X = np.concatenate([first.X, second.X])
        y = np.concatenate([first.y, second.y + first.y.max() + 1])
        parts.append(Part(X[y < N_INTENTS], y[y < N_INTENTS]))
    return transformed(parts, TfidfVectorizer(dtype=np.float32))


def latent_intents(folder):
    return transformed(intents(folder), TruncatedSVD(256, random_state=0))


def odd_digits(folder):
    return [Part(X, y % 2) for X, y in stored("mnist", folder)]


def sentences(folder):
    split = load_sentences(folder)
    return transformed([split.train, split.test], TfidfVectorizer(ngram_range=(1, 2)))


embeddings = partial(stored, "banking77_minilm")

SETS = {
    "embeddings": embeddings,
    "embeddings_standardised": partial(standardised, embeddings),
    "embeddings_network": partial(network, embeddings),
    "intents_latent": partial(standardised, latent_intents),
    "letter_network": partial(network, partial(stored, "letter", standardise=True)),
    "letter_nystroem": partial(nystroem, "letter"),
    "covertype_nystroem": partial(nystroem, "covertype"),
    "magic_nystroem": partial(nystroem, "magic"),
    "usps": partial(stored, "usps"),
    "mnist": partial(stored, "mnist"),
    "mnist_odd": odd_digits,
    "news20": partial(stored, "news20"),
    "banking77_text": sentences,
    "intents_text": intents,
}
