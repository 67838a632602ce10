"""The garbage collector, in processes that are ours alone."""

import gc


def collect_garbage_rarely() -> None:
    """At Python's usual pace, a fifth of the time of importing Numba or Matplotlib goes to it."""
    gc.set_threshold(100_000)
