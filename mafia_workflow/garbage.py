"""How a process that holds a model gives memory and cores back."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000
_VARIABLES = {
    # A waiting thread would spin. Beside one busy process, that made a step on two cores many times slower.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Otherwise glibc hands each large tensor back to the system, and the next one pays for its pages again.
    "MALLOC_MMAP_THRESHOLD_": 2**25,
    "MALLOC_TRIM_THRESHOLD_": 2**28,
    # oneDNN and PyTorch each keep 1,024 compiled products, at about 0.6 MB each. Our shapes recur only within a pass.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": 256,
    "LRU_CACHE_CAPACITY": 256,
}


def model_environment() -> dict[str, str]:
    """The variables to start such a process with. A user's own value stands."""
    return {name: os.environ.get(name) or str(value) for name, value in _VARIABLES.items()}


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Slow Python's collector, which takes a third of importing PyTorch and transformers, and 20% of a rollout."""
    usual = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
