"""Run a fit that may never end: liblinear's Crammer-Singer ignores `max_iter`."""

import multiprocessing
import time


def fit_within(seconds, model, X, y):
    """The fitted model and the time of its fit, or None if that passes `seconds`."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(
        target=_fit, args=(model, X, y, sender), daemon=True
    )
    child.start()
    sender.close()
    try:
        receiver.recv()  # The clock starts when the child is ready.
        return receiver.recv() if receiver.poll(seconds) else None
    finally:
        child.kill()
        child.join()


def _fit(model, X, y, sender):
    sender.send("ready")
    start = time.perf_counter()
    model.fit(X, y)
    sender.send((model, time.perf_counter() - start))
