"""An episode as training samples: a seat's turns merged on their token ids, with the sampled tokens marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mafia_workflow.rules import Ruling, Side
from mafia_workflow.workflow.episode import Episode
from mafia_workflow.workflow.trace import Trace, trace_of


class Target(NamedTuple):
    """A token that the policy sampled: `tokens[position]`, in the reply of the episode's `decision`."""

    position: int
    logprob: float
    allowed: tuple[int, ...] | None
    decision: int
    rejected: bool


@dataclass(frozen=True)
class Sample:
    player: str
    side: Side
    tokens: list[int]
    targets: list[Target]
    advantage: float = 0.0


@dataclass(frozen=True)
class Rollout:
    """What training keeps of an episode."""

    trace: Trace
    samples: list[Sample]

    @classmethod
    def of(cls, episode: Episode) -> "Rollout":
        held_out = episode.match.context.get("phase") == "eval"
        return cls(trace_of(episode), [] if held_out else samples_of(episode))


def samples_of(episode: Episode, merge: bool = True) -> list[Sample]:
    """A call joins the seat's last sample when its prompt continues that sample, token for token."""
    by_seat: dict[str, list[Sample]] = {}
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
        samples = by_seat.setdefault(decision.player, [])
        if merge and samples and tokens.prompt[: len(samples[-1].tokens)] == samples[-1].tokens:
            targets = samples.pop().targets + targets
        side = episode.game.roles[decision.player].side
        samples.append(Sample(decision.player, side, tokens.prompt + tokens.reply, targets))
    return [sample for samples in by_seat.values() for sample in samples]
