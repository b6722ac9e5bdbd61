"""The progress bar that `verbose` turns on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(verbose: int, **style: Any) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each unit of work, with any numbers to show."""
    if not verbose:
        yield lambda **numbers: None
        return
    from tqdm.auto import tqdm  # Imported here, as prediction never needs it.

    with tqdm(**style) as bar:

        def count(**numbers: float) -> None:
            bar.set_postfix({k: f"{v:.6g}" for k, v in numbers.items()}, refresh=False)
            bar.update()

        yield count
