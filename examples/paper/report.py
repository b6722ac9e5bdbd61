"""Print the cells of `table2.py` as Markdown, in percent."""

from real_data import TITLES

PUBLISHED = {
    "covertype": (66.06, 69.43, 66.07, 71.86, 70.69, 71.93),
    "pendigits": (89.85, 86.96, 89.82, 90.25, 88.19, 90.42),
    "usps": (91.53, 91.38, 91.48, 91.28, 90.63, 91.48),
    "mnist": (92.70, 92.00, 92.71, 93.07, 92.16, 93.17),
    "cifar10": (40.00, 40.66, 37.63, 38.31, 36.86, 40.06),
    "sensorless": (82.66, 65.39, 79.18, 77.03, 53.81, 77.91),
    "letter": (76.44, 71.26, 76.62, 77.38, 60.58, 78.04),
}


def print_tables(cells, sets, parts):
    """`cells` maps (set, part, algorithm) to a result."""
    rows = []
    for name in filter(PUBLISHED.__contains__, sets):
        found = [cells.get((name, "recipe", title)) for title in parts["recipe"]]
        pairs = zip(found, PUBLISHED[name], strict=True)
        entries = [f"{_accuracy(ours)} ({theirs:.2f})" for ours, theirs in pairs]
        rows.append([TITLES[name], *entries, _standard_error(found)])
    _print("The paper's recipe (published)", ["Data", *parts["recipe"], "±"], rows)

    keys = [(part, title) for part in ("default", "peers") for title in parts[part]]
    columns = [[cells.get((name, *key)) for key in keys] for name in sets]
    rows = [
        [key[1], *map(_accuracy, row)] for key, *row in zip(keys, *columns, strict=True)
    ]
    rows.append(["±", *map(_standard_error, columns)])
    _print("The default solver", ["Loss", *map(TITLES.get, sets)], rows)

    groups = {
        "skspw": lambda part, title: part != "peers",
        "shared losses": lambda part, title: title.startswith("shared"),
        "scikit-learn": lambda part, title: part == "peers",
    }
    rows = [
        [TITLES[name], *(_winner(cells, name, group) for group in groups.values())]
        for name in sets
    ]
    _print("Chosen on validation data", ["Data", *groups], rows)
    print("± standard error; † time cap reached in the search; * not converged")


def _accuracy(cell):
    if cell is None:
        return "missing"
    if "test" not in cell:
        return "†"
    return (
        f"{100 * cell['test']:.2f}"
        + "†" * cell["capped"]
        + "*" * (not cell["converged"])
    )


def _standard_error(cells):
    scored = [cell for cell in cells if cell and "test" in cell]
    if not scored:
        return ""
    best = max(scored, key=lambda cell: cell["val"])
    return f"{100 * (best['test'] * (1 - best['test']) / best['n_test']) ** 0.5:.2f}"


def _winner(cells, name, belongs):
    keys = [
        k
        for k in sorted(cells)
        if k[0] == name and belongs(*k[1:]) and "val" in cells[k]
    ]
    if not keys:
        return "missing"
    key = max(keys, key=lambda key: cells[key]["val"])
    solver = ", adamw" if key[1] == "recipe" else ""
    return f"{_accuracy(cells[key])} ({key[2]}{solver}; {cells[key]['decay']:g})"


def _print(title, header, rows):
    print(f"\n## {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
