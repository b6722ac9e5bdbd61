"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_open_bars: list[Any] = []


@contextmanager
def progress_bar(verbose: int, **style: Any) -> Iterator[Callable[..., None]]:
    """Give a function to call after each unit of work, with any numbers to show."""
    if not verbose:
        yield lambda **numbers: None
        return
    from tqdm.auto import tqdm  # Imported here, as prediction never needs it.

    with tqdm(**style) as bar:

        def count(**numbers: float) -> None:
            bar.set_postfix({k: f"{v:.6g}" for k, v in numbers.items()}, refresh=False)
            bar.update()

        _open_bars.append(bar)
        try:
            yield count
        finally:
            # Bars compare by position, so `remove` could take another.
            _open_bars[:] = (each for each in _open_bars if each is not bar)


def show_status(text: str) -> None:
    """Put a text on each open bar, until that counts its next unit."""
    for bar in list(_open_bars):
        bar.set_postfix_str(text)
