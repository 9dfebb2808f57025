"""A game's calls as the token sequences that a learner trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Episode


class Target(NamedTuple):
    """A token that the policy sampled: `tokens[position]`, in the reply of the game's `decision`."""

    position: int
    old_logprob: float
    allowed: tuple[int, ...] | None
    decision: int
    rejected: bool


@dataclass(frozen=True)
class TokenSequence:
    """One or more turns of a trainable seat, as the ids that the model saw and sampled."""

    player: str
    side: Side
    tokens: list[int]
    targets: list[Target]


S = TypeVar("S", bound=TokenSequence)


def join_or_append(sequences: list[S], turn: S, prompt: list[int]) -> None:
    """A turn joins the last sequence when its prompt continues that sequence, token for token."""
    if sequences and prompt[: len(sequences[-1].tokens)] == sequences[-1].tokens:
        turn = replace(turn, targets=[*sequences.pop().targets, *turn.targets])
    sequences.append(turn)


def token_sequences(episode: Episode, merge: bool = True) -> tuple[TokenSequence, ...]:
    """The sequences of the trainable seats. Without `merge`, each call has its own."""
    by_seat: dict[str, list[TokenSequence]] = {}
    for number, decision in enumerate(episode.decisions):
        tokens = decision.call and decision.call.completion.tokens
        if not tokens or not episode.is_trainable(decision.player):
            continue
        rejected = decision.ruling is not Ruling.ACCEPTED
        masks: Sequence[tuple[int, ...] | None] = tokens.allowed or [None] * len(tokens.reply)
        targets = [
            Target(len(tokens.prompt) + offset, logprob, allowed, number, rejected)
            for offset, (logprob, allowed) in enumerate(zip(tokens.logprobs, masks, strict=True))
            if allowed is None or len(allowed) > 1
        ]
        side = episode.game.roles[decision.player].side
        sequence = TokenSequence(decision.player, side, tokens.prompt + tokens.reply, targets)
        earlier = by_seat.setdefault(decision.player, [])
        if merge:
            join_or_append(earlier, sequence, tokens.prompt)
        else:
            earlier.append(sequence)
    return tuple(sequence for sequences in by_seat.values() for sequence in sequences)
