"""What the engine needs of a model: the next token's logits for many growing sequences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(eq=False)
class Cursor:
    """A prompt and the reply so far."""

    tokens: list[int]
    resent_tokens: int = 0
    # The ids that can come next. None is the whole vocabulary.
    allowed: tuple[int, ...] | None = None


class Decoder(Protocol):
    # The most tokens that it holds at once.
    capacity: int

    def logits(self, adapter: str | None, cursors: Sequence[Cursor]) -> list[Tensor | None]:
        """One forward pass. Earlier cursors are served first, and those that it does not finish get None.

        The logits are those of a cursor's allowed ids.
        """
        ...

    def forget(self, adapter: str) -> None:
        """Drop what was computed with this adapter, whose weights have changed."""
        ...

    def clear(self) -> None: ...
