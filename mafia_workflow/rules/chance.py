"""Keyed randomness: a draw is a hash of its seed and purpose, so no draw depends on an earlier one."""

from collections.abc import Iterable, Sequence
from hashlib import shake_128
from typing import TypeVar

T = TypeVar("T")
Key = tuple[int | str, ...]


def _bits(key: Key, size: int) -> int:
    return int.from_bytes(shake_128("/".join(map(str, key)).encode()).digest(size))


def number(*key: int | str) -> int:
    """A whole number below 2**52, which JSON readers in every language hold exactly."""
    return _bits(key, 7) >> 4


def uniform(*key: int | str) -> float:
    """A number in [0, 1)."""
    return number(*key) / 2**52


def pick(items: Sequence[T], *key: int | str) -> T:
    return items[_bits(key, 8) % len(items)]


def shuffled(items: Iterable[T], *key: int | str) -> tuple[T, ...]:
    pool = list(items)
    bits = _bits(key, 2 * len(pool) + 8)
    for last in range(len(pool) - 1, 0, -1):
        bits, other = divmod(bits, last + 1)
        pool[last], pool[other] = pool[other], pool[last]
    return tuple(pool)
