"""Kinds of data that are hard for a solver. Each function gives X and y."""

import numpy as np


def heavy_tails(random):
    """Counts and prices, whose logarithms decide the class."""
    n_rows = random.integers(100, 800)
    latent = correlated(random, n_rows, random.integers(4, 20))
    X = counts_and_prices(random, latent)
    return X, labels(random, latent, few_classes(random))


def nearly_equal_columns(random):
    """A start and an end whose gap decides the class, beside other columns."""
    n_rows = random.integers(200, 1200)
    pair, gap = start_and_end(random, n_rows)
    if random.random() < 0.5:
        others = one_hot(random, n_rows, random.integers(10, 100))
    else:
        others = random.standard_normal((n_rows, random.integers(1, 8)))
    y = labels(random, np.c_[3 * gap, signal(random, others)], few_classes(random, 4))
    return np.c_[pair, others], y


def one_hot_and_numbers(random):
    n_rows = random.integers(200, 800)
    levels = random.integers(3, 50, size=random.integers(1, 4))
    blocks = np.hstack([one_hot(random, n_rows, n_levels) for n_levels in levels])
    numbers, latent = raw_numbers(random, n_rows)
    y = labels(random, np.c_[latent, signal(random, blocks)], few_classes(random, 4))
    return np.c_[blocks, numbers], y


def tfidf_and_numbers(random):
    n_rows = random.integers(80, 250)
    numbers, latent = raw_numbers(random, n_rows)
    y = labels(random, latent, few_classes(random, 4), noise=1.0)
    words = tfidf(word_counts(random, y, random.integers(100, 2000)))
    return np.c_[words, numbers], y


def plain_tfidf(random):
    y = even_labels(random, random.integers(60, 200), few_classes(random))
    return tfidf(word_counts(random, y, random.integers(2000, 8000))), y


def more_features_than_rows(random):
    n_rows, n_features = random.integers(30, 150), random.integers(160, 800)
    latent = correlated(random, n_rows, n_features)
    y = labels(random, latent, few_classes(random))
    if random.random() < 0.4:
        return latent * log_uniform(random, 0.1, 100), y
    rates = random.lognormal(random.uniform(0, 4), 1.5, n_features)
    return random.poisson(rates * np.exp(latent / 2)), y


def over_1024_features(random):
    n_features = random.integers(1030, 1100)
    if random.random() < 0.3:
        n_rows, n_classes = random.integers(1150, 1400), random.choice([2, 2, 2, 3])
    else:
        n_rows, n_classes = random.integers(100, 300), few_classes(random, 4)
    if random.random() < 0.5:
        X = correlated(random, n_rows, n_features)
    else:
        X = random.lognormal(size=(n_rows, n_features))
        X *= random.random(X.shape) < log_uniform(random, 0.002, 0.1, n_features)
    latent = signal(random, X)
    if random.random() < 0.4:
        pair, gap = start_and_end(random, n_rows)
        X, latent = np.c_[X, pair], np.c_[latent, 3 * gap]
    return X, labels(random, latent, n_classes)


def separable(random):
    """Either clusters far apart, or classes that a hyperplane only just divides."""
    n_rows, n_features = random.integers(50, 500), random.integers(2, 40)
    X, n_classes = correlated(random, n_rows, n_features), few_classes(random)
    if random.random() < 0.5:
        y = labels(random, X, n_classes, noise=0.0)
    else:
        y = even_labels(random, n_rows, n_classes)
        X += 10 * random.standard_normal((n_classes, n_features))[y]
    return in_any_units(random, X), y


def many_small_classes(random):
    n_classes, n_features = random.integers(12, 40), random.integers(4, 20)
    y = np.repeat(np.arange(n_classes), random.integers(1, 7, n_classes))
    centers = random.uniform(0.5, 3) * random.standard_normal((n_classes, n_features))
    X = centers[y] + correlated(random, len(y), n_features)
    return in_any_units(random, X), y


def imbalance(random):
    """The last class has one row in a thousand."""
    n_rare, n_classes = random.integers(2, 6), few_classes(random, 4)
    X = correlated(random, 1000 * n_rare, random.integers(3, 15))
    y = labels(random, X, n_classes - 1)
    rare = random.choice(len(y), n_rare, replace=False)
    y[rare] = y.max() + 1
    X[rare] += random.uniform(0, 2) * random.standard_normal(X.shape[1])
    return in_any_units(random, X), y


def many_rows(random):
    """Enough rows for a sample to stand in for them, and something that it can miss."""
    n_rows, n_classes = random.integers(3000, 10_000), few_classes(random, 4)
    latent = correlated(random, n_rows, random.integers(3, 10))
    match random.choice(["tails", "pair", "rare levels", "outliers", "clusters"]):
        case "tails":
            X = counts_and_prices(random, latent)
        case "pair":
            pair, gap = start_and_end(random, n_rows)
            X, latent = np.c_[latent, pair], np.c_[latent, gap]
        case "rare levels":
            levels = one_hot(random, n_rows, 30)
            X, latent = np.c_[latent, levels], np.c_[latent, 3 * levels]
        case "outliers":
            X = latent.copy()
            X[: random.integers(1, 10)] *= log_uniform(random, 1e2, 1e6)
        case "clusters":
            side = random.integers(2, size=n_rows)
            X = np.c_[latent, side + log_uniform(random, 0.1, 0.4) * latent[::-1, 0]]
            return in_any_units(random, X), 2 * side + labels(random, latent, 2, 1.0)
    y = labels(random, latent, n_classes, noise=log_uniform(random, 0.5, 2))
    return in_any_units(random, X), y


def ordinary_table(random):
    """For problems whose difficulty lies in the weights or the start."""
    latent = correlated(random, random.integers(100, 500), random.integers(3, 30))
    y = labels(random, latent, few_classes(random))
    if random.random() < 0.4:
        return np.exp(random.uniform(1, 2) * latent), y
    return in_any_units(random, latent), y


def log_uniform(random, low, high, size=None):
    return np.exp(random.uniform(np.log(low), np.log(high), size))


def few_classes(random, most=6):
    return 2 if random.random() < 0.4 else random.integers(3, most + 1)


def even_labels(random, n_rows, n_classes):
    return random.permutation(n_rows) % n_classes


def labels(random, latent, n_classes, noise=None):
    """The winners among noisy linear scores, numbered without gaps."""
    if noise is None:
        noise = log_uniform(random, 0.1, 1)
    scores = signal(random, latent, n_classes)
    scores -= scores.mean(1, keepdims=True)
    scores /= scores.std() or 1
    scores += noise * random.standard_normal(scores.shape)
    return np.unique(scores.argmax(1), return_inverse=True)[1]


def signal(random, X, n_columns=2):
    """Standardised random combinations of the columns."""
    mixed = X @ random.standard_normal((X.shape[1], n_columns))
    return (mixed - mixed.mean(0)) / mixed.std(0)


def correlated(random, n_rows, n_features):
    """Gaussian columns of unit variance that share a few factors."""
    factors = random.standard_normal((n_rows, random.integers(1, 12)))
    own = log_uniform(random, 0.05, 2) * random.standard_normal((n_rows, n_features))
    X = signal(random, factors, n_features) + own
    return X / X.std(0)


def in_any_units(random, X):
    """Half of the time, each column gets a scale and an offset of its own."""
    if random.random() < 0.5:
        return X
    offsets = random.uniform(0, 10, X.shape[1])
    return (X + offsets) * log_uniform(random, 1e-2, 1e3, X.shape[1])


def counts_and_prices(random, latent):
    n_features = latent.shape[1]
    tails = np.exp(latent * random.uniform(0.5, 2.5, n_features))
    counts = random.poisson(tails * log_uniform(random, 0.1, 100, n_features))
    prices = np.round(tails * log_uniform(random, 1, 1e4, n_features), 2)
    return np.where(random.random(n_features) < 0.5, counts, prices)


def raw_numbers(random, n_rows):
    """A year, an age, counts and prices; and the Gaussians behind them."""
    latent = random.standard_normal((n_rows, random.integers(3, 8)))
    year_and_age = np.round([2010, 45] + [5, 12] * latent[:, :2])
    return np.c_[year_and_age, counts_and_prices(random, latent[:, 2:])], latent


def start_and_end(random, n_rows):
    """Two mileages or two timestamps; and the Gaussian behind their gap."""
    if random.random() < 0.6:
        start, usual_gap = random.uniform(1e3, 2e5, n_rows), 20
    else:
        period = log_uniform(random, 1e5, 3e7)
        start, usual_gap = np.round(1.6e9 + random.uniform(0, period, n_rows)), 600
    gap = random.standard_normal(n_rows)
    return np.c_[start, start + usual_gap * np.exp(gap / 2)], gap


def one_hot(random, n_rows, n_levels):
    shares = np.arange(1, n_levels + 1) ** -random.uniform(0, 1.5)
    return np.eye(n_levels)[random.choice(n_levels, n_rows, p=shares / shares.sum())]


def word_counts(random, y, n_words):
    """Documents of Zipf's words, which each class favours differently."""
    taste = random.lognormal(0, random.uniform(0.3, 1.5), (y.max() + 1, n_words))
    rates = taste / np.arange(1, n_words + 1)
    rates /= rates.sum(1, keepdims=True)
    lengths = 5 + random.lognormal(3.5, 0.8, len(y)).astype(int)
    return random.multinomial(lengths, rates[y])


def tfidf(counts):
    rarity = 1 + np.log((1 + len(counts)) / (1 + (counts > 0).sum(0)))
    X = counts * rarity
    return X / np.linalg.norm(X, axis=1, keepdims=True)
