"""One game as frozen data, which is all that training keeps of it. Its stored form is the trace."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.chat import Message
from mafia_workflow.players.player import Call
from mafia_workflow.rules import Action, Ask, Event, Outcome, Role, Rules, Ruling, Side
from mafia_workflow.workflow.episode import Belief, Decision, Episode, Match, Stop
from mafia_workflow.workflow.reward import rewards
from mafia_workflow.workflow.run_phase import HELD_OUT_PHASES, RunPhase
from mafia_workflow.workflow.traces.sequences import TokenSequence, token_sequences, true_ballots
from mafia_workflow.workflow.traces.vote_chances import VoteChances, vote_chances


class Seat(NamedTuple):
    name: str
    role: Role
    player: str
    trainable: bool
    # What `player` stands for, if it is a short name.
    source: str | None = None
    # As in `PlayerSpec`. It is not stored.
    is_policy: bool = False


class ModelSettings(NamedTuple):
    """How the models in the seats of these roles were prompted and sampled."""

    roles: tuple[Role, ...]
    style: Style
    # The fields of `Sampling`, as they were sent.
    sampling: Mapping[str, Any]


class CallRecord(NamedTuple):
    """A model call, without its prompt's ids. The fields are those of docs/formats.md."""

    kept: int
    prompt: tuple[Message, ...]
    reply: str
    reasoning: str
    cut_off: bool
    prompt_tokens: int
    reply_tokens: int
    logprob: float | None
    labels: tuple[str, ...]
    chances: tuple[tuple[str, float], ...]
    tokens: tuple[str, ...]
    forced: tuple[int, ...]
    model: str = ""


class DecisionRecord(NamedTuple):
    player: str
    ask: Ask
    at: int
    action: Action | None
    ruling: Ruling
    mistake: str | None
    call: CallRecord | None
    # Where in the log its speech was heard, if it was.
    heard_at: int | None = None


@dataclass(frozen=True)
class Trajectory:
    seed: int
    rules: Rules
    context: Mapping[str, Any]
    seats: tuple[Seat, ...]
    stop: Stop
    outcome: Outcome | None
    outage: str | None
    # The win or loss of each trainable side, less its penalty. Judges score the game later, beside it.
    outcome_rewards: Mapping[Side, float | None]
    ties: tuple[str, ...]
    orders: tuple[tuple[str, ...], ...]
    events: tuple[Event, ...]
    decisions: tuple[DecisionRecord, ...]
    sequences: tuple[TokenSequence, ...]
    # For the listening loss.
    true_ballots: tuple[TokenSequence, ...] = ()
    beliefs: tuple[Belief, ...] = ()
    models: tuple[ModelSettings, ...] = ()
    # By decision, for the `expected` estimator.
    vote_chances: Mapping[int, VoteChances] = field(default_factory=dict)

    @classmethod
    def of(cls, episode: Episode) -> "Trajectory":
        match = episode.match
        game = episode.game
        is_held_out = match.context.get("phase") in HELD_OUT_PHASES
        return cls(
            seed=match.seed,
            rules=match.rules,
            context=dict(match.context),
            seats=tuple(_seat(match, name, role) for name, role in game.roles.items()),
            stop=episode.stop,
            outcome=game.outcome,
            outage=episode.outage,
            outcome_rewards=rewards(episode),
            ties=tuple(game.ties),
            orders=tuple(game.orders),
            events=tuple(game.events),
            decisions=tuple(
                _decision(decision, game.heard_at.get(number)) for number, decision in enumerate(episode.decisions)
            ),
            sequences=() if is_held_out else token_sequences(episode),
            true_ballots=tuple(true_ballots(episode)) if match.labels_ballots else (),
            beliefs=episode.beliefs,
            models=_model_settings(episode),
            vote_chances=vote_chances(episode) if match.context.get("phase") == RunPhase.TRAIN else {},
        )


def _seat(match: Match, name: str, role: Role) -> Seat:
    spec = match.player(name, role)
    source = str(spec.name) if spec.name.alias else None
    return Seat(name, role, spec.label, role in match.lineup.trainable, source, spec.is_policy)


def _model_settings(episode: Episode) -> tuple[ModelSettings, ...]:
    players = episode.match.lineup.players
    calls = ((players[episode.game.roles[each.player]], each.call) for each in episode.decisions if each.call)
    sent = {spec: call.completion.sent for spec, call in calls if spec.kind == "endpoint" and call.completion.sent}
    roles: dict[tuple[Style, str], list[Role]] = {}
    for role, spec in players.items():
        if spec.is_a_model:
            sampling = json.dumps({**spec.sampling.model_dump(), **sent.get(spec, {})})
            roles.setdefault((spec.style, sampling), []).append(role)
    return tuple(ModelSettings(tuple(own), style, json.loads(sampling)) for (style, sampling), own in roles.items())


def _decision(made: Decision, heard_at: int | None) -> DecisionRecord:
    call = _record(made.call) if made.call else None
    return DecisionRecord(made.player, made.ask, made.at, made.action, made.ruling, made.mistake, call, heard_at)


def _record(call: Call) -> CallRecord:
    completion = call.completion
    tokens = completion.tokens
    masks = tokens.allowed if tokens and tokens.allowed else []
    return CallRecord(
        kept=call.kept,
        prompt=call.added,
        reply=completion.text,
        reasoning=completion.reasoning,
        cut_off=completion.cut_off,
        prompt_tokens=completion.prompt_tokens,
        reply_tokens=completion.reply_tokens,
        logprob=round(sum(tokens.logprobs), 5) if tokens else None,
        labels=call.labels,
        chances=completion.chances,
        tokens=completion.pieces,
        model=completion.model,
        forced=tuple(place for place, allowed in enumerate(masks) if allowed and len(allowed) == 1),
    )
