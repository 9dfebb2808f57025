"""One GRPO step, ours and the baseline's, on the same games."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

from mafia_workflow.algorithms.groups import score_groups
from mafia_workflow.algorithms.losses import StepLoss
from mafia_workflow.algorithms.samples import Sample, Source, step_samples, supervised_samples
from mafia_workflow.backbones.local.packing import inputs_of
from mafia_workflow.backbones.local.worker import Worker
from mafia_workflow.bench.baseline import Baseline
from mafia_workflow.bench.counting import Tree, head_flops, layer_flops
from mafia_workflow.config import Config
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.transformers.prefix_cache import PrefixCache
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Ruling
from mafia_workflow.training.dataset import Deal, Table
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.training.schedules import hyperparameters_at
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Episode, Match
from mafia_workflow.workflow.rewards.judges import Rubric
from mafia_workflow.workflow.traces.trajectory import Trajectory

_WARM_UP_SEED = 999


def step_matches(players: RunPlayers, seeds: Sequence[int]) -> list[Match]:
    size, table = players.config.algorithm.group_size, Table.usual(players.config)
    return [match for number, seed in enumerate(seeds) for match in players.group(Deal(seed, table), 1, number, size)]


def warm_up_match(players: RunPlayers) -> Match:
    """Imports and first calls are paid once in a run, so they are no part of a step."""
    match = step_matches(players, [_WARM_UP_SEED])[0]
    return replace(match, rules=replace(match.rules, max_days=1, discussion_rounds=0, mafia_talk_rounds=0))


def sampled_tokens(episodes: Sequence[Episode]) -> int:
    """Those that had an alternative."""
    calls = (d.call.completion.tokens for episode in episodes for d in episode.decisions if d.call)
    return sum(len(_sampled_places(call)) for call in calls if call)


class Work(NamedTuple):
    """What the engine has computed. A token counts once in each part of the model that it went through."""

    requests: int
    frozen_tokens: int
    adapted_tokens: int
    seconds: float

    def since(self, earlier: "Work") -> "Work":
        return Work._make(now - before for now, before in zip(self, earlier, strict=True))


@dataclass(frozen=True)
class Played:
    episodes: list[Episode]
    trajectories: list[Trajectory]
    samples: list[Sample]
    seconds: float
    work: Work


class Step:
    """Our step on a fresh worker, in this process and with empty caches."""

    def __init__(self, config: Config) -> None:
        self.config, self._players = config, RunPlayers.of(config)
        self._worker = Worker(self._players)
        self.learner = self._worker.learner
        self.model = self.learner.model
        if not self.model.tree_forward:
            raise BadInput(f"{config.model.path} cannot share prefixes, so there is no saving to measure.")
        self._hyperparameters = hyperparameters_at(config, config.warm_steps + 1)
        self._warm_up()

    def _warm_up(self) -> None:
        self._worker.play_with(self.learner.adapter())
        (trajectory,) = play_matches([warm_up_match(self._players)], self._worker.roster, Trajectory.of)
        samples = step_samples([supervised_samples(trajectory.sequences, Source.TEACHER)[:1]], False)
        self.learner.accumulate(samples, StepLoss(self._hyperparameters))

    def play(self, seeds: Sequence[int]) -> Played:
        self._worker.play_with(self.learner.adapter())
        self._worker.engine.clear_cache()
        before, began = self.work(), perf_counter()
        matches = step_matches(self._players, seeds)
        episodes = play_matches(matches, self._worker.roster, lambda episode: episode)
        trajectories = list(map(Trajectory.of, episodes))
        samples = self.samples_of(trajectories)
        return Played(episodes, trajectories, samples, perf_counter() - began, self.work().since(before))

    def work(self) -> Work:
        engine = self._worker.engine
        cache = engine.decoder
        assert isinstance(cache, PrefixCache)
        seconds = cache.frozen.seconds + cache.adapted.seconds + cache.head_seconds
        return Work(engine.requests, cache.frozen.computed_tokens, cache.adapted.computed_tokens, seconds)

    def samples_of(self, trajectories: Sequence[Trajectory]) -> list[Sample]:
        """Every other game is called a win. A group with equal rewards would give neither learner any work."""
        games = [
            replace(trajectory, outcome_rewards=dict.fromkeys(trajectory.outcome_rewards, float(place % 2)))
            for place, trajectory in enumerate(trajectories)
        ]
        algorithm = self.config.algorithm
        groups = [games[start : start + algorithm.group_size] for start in range(0, len(games), algorithm.group_size)]
        scored = [game for group in score_groups(groups, Rubric({"win": 1.0}), algorithm) for game in group]
        return step_samples([game.samples for game in scored], algorithm.length_normalisation)

    def learn(self, played: Played) -> tuple[dict[str, Any], float]:
        began = perf_counter()
        return self.learner.learn(played.samples, self._hyperparameters), perf_counter() - began

    def cold_learner_seconds(self, played: Played) -> float:
        """For a gradient, with nothing left in the cache from the rollout."""
        self._worker.engine.clear_cache()
        began = perf_counter()
        self.learner.accumulate(played.samples, StepLoss(self._hyperparameters))
        return perf_counter() - began


def useful_flops(step: Step, played: Played) -> float:
    """The arithmetic that the step cannot do without, if each prefix is computed once."""
    model = step.model
    calls = _calls_by_adapter(played)
    sequences = [[_needed(call) for call in side] for side in calls]
    trained = Tree.of(map(inputs_of, played.samples))
    free_played = sum(len(call.reply) for side in calls for call in side if call.allowed is None)
    free_trained = sum(target.allowed is None for sample in played.samples for target in sample.targets)
    adapted_layer = layer_flops(model, Tree.of(*sequences)) + layer_flops(model, trained, backward=True)
    head_rows = free_played + 2 * free_trained
    if step.config.algorithm.kl_coefficient:
        adapted_layer += layer_flops(model, trained)
        head_rows += free_trained
    frozen_layer = layer_flops(model, Tree.of(chain(*sequences)))
    layers = len(model.adapters.frozen_layers) * frozen_layer + len(model.adapters.adapted_layers) * adapted_layer
    return layers + head_flops(model, head_rows)


def _calls_by_adapter(played: Played) -> tuple[list[Tokens], list[Tokens]]:
    """The calls to the weights being trained, a mimic's among them, and those to the frozen model."""
    calls: dict[bool, list[Tokens]] = {True: [], False: []}
    for episode in played.episodes:
        for decision in episode.decisions:
            if tokens := decision.call and decision.call.completion.tokens:
                player = episode.match.lineup.players[episode.game.roles[decision.player]]
                calls[player.kind == "provided"].append(tokens)
    return calls[True], calls[False]


def compare(step: Step, seed: int, matmul_rate: float) -> dict[str, Any]:
    adapter, played = step.learner.adapter(), step.play([seed])
    learnt, learner_seconds = step.learn(played)
    decisions = [decision for episode in played.episodes for decision in episode.decisions]
    adapted_tree = Tree.of(*(map(_needed, side) for side in _calls_by_adapter(played)))
    trained = Tree.of(map(inputs_of, played.samples))

    cold_seconds = step.cold_learner_seconds(played)
    plain = Baseline(step.config, adapter).learn(played.samples)
    ours = {
        "rollout": (played.seconds, max(played.work.frozen_tokens, played.work.adapted_tokens), adapted_tree.tokens),
        "learner": (learner_seconds, learnt["learner_tokens"], trained.tokens),
    }
    parts = {
        name: {"seconds": seconds, "tokens": tokens, "tree_tokens": tree, "token_overhead": tokens / tree}
        for name, (seconds, tokens, tree) in ours.items()
    }
    # A warned reply is tried again, and each attempt counts as a decision.
    legal = [decision for decision in decisions if decision.ruling is Ruling.ACCEPTED]
    return {
        "seed": played.episodes[0].match.seed,
        "decisions": len(decisions),
        "illegal_decisions": len(decisions) - len(legal),
        "token_overhead": max(part["token_overhead"] for part in parts.values()),
        "flops_utilisation": useful_flops(step, played) / (played.work.seconds + learner_seconds) / matmul_rate,
        "calls_per_decision": played.work.requests / len(decisions),
        "overhead_ms": 1000 * (played.seconds - played.work.seconds) / len(decisions),
        "sampled_tokens": sampled_tokens(played.episodes),
        "learner_vs_plain": plain.seconds / cold_seconds,
        "cold_learner": {"seconds": cold_seconds, "plain": asdict(plain)},
        "logprob_gap": plain.logprob_gap,
        **parts,
    }


def _needed(call: Tokens) -> list[int]:
    """A call's tokens, up to the last one that was sampled."""
    sampled = _sampled_places(call)
    return call.prompt + call.reply[: sampled[-1]] if sampled else []


def _sampled_places(call: Tokens) -> list[int]:
    return [at for at in range(len(call.reply)) if not call.allowed or len(call.allowed[at] or ()) != 1]
