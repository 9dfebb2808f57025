"""A game's calls as the token sequences that a learner trains on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from mafia_workflow.rules import Ask, Ruling, Side
from mafia_workflow.rules.roles import KILLERS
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


def true_ballots(episode: Episode) -> Iterator[TokenSequence]:
    """One for each Mafia that the ballot could have named. The roles are labels, and are in no prompt."""
    roles = episode.game.roles
    for number, decision in enumerate(episode.decisions):
        call = decision.call
        is_towns_ballot = decision.ask in (Ask.VOTE, Ask.RUNOFF) and roles[decision.player].side is Side.TOWN
        if not (call and call.completion.tokens and is_towns_ballot and episode.is_trainable(decision.player)):
            continue
        tokens, options = call.completion.tokens, call.completion.choice_ids
        # With the seat's own reasoning, if it wrote any.
        prompt = tokens.prompt + tokens.reply[: call.completion.choice_start]
        for name, reply in zip(call.choice_targets, options, strict=True):
            if name and roles[name] in KILLERS:
                # An answer that was not held to the legal ones is trained over the whole vocabulary.
                masks = dict(_forks(reply, options)) if tokens.allowed else dict.fromkeys(range(len(reply)))
                targets = [Target(len(prompt) + at, 0.0, mask, number, rejected=False) for at, mask in masks.items()]
                yield TokenSequence(decision.player, Side.TOWN, [*prompt, *reply], targets)


def _forks(reply: tuple[int, ...], options: Sequence[tuple[int, ...]]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each place in the reply at which another option parts from it, with the tokens that are allowed there."""
    for at in range(len(reply)):
        allowed = {option[at] for option in options if option[:at] == reply[:at]}
        if len(allowed) > 1:
            yield at, tuple(sorted(allowed))
