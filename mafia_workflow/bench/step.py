"""One GRPO step, ours and the baseline's, on the same games."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from time import perf_counter
from typing import Any

from mafia_workflow.bench.baseline import Baseline
from mafia_workflow.bench.counting import Tree, head_flops, layer_flops
from mafia_workflow.config import Config
from mafia_workflow.errors import BadInput
from mafia_workflow.models.backend import Tokens
from mafia_workflow.models.prefix_cache import Work
from mafia_workflow.rules import Ruling
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.local.packing import inputs_of
from mafia_workflow.training.local.worker import Worker
from mafia_workflow.training.samples import Rollout, Sample, samples_of
from mafia_workflow.training.seating import Seating
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Episode
from mafia_workflow.workflow.trace import Trace

_WARM_UP_SEED = 999


@dataclass(frozen=True)
class Played:
    episodes: list[Episode]
    traces: list[Trace]
    samples: list[Sample]
    seconds: float
    work: Work


class Step:
    """Our step on a fresh worker, in this process and with empty caches."""

    def __init__(self, config: Config) -> None:
        self.config, self._seating = config, Seating.of(config)
        self._worker = Worker(self._seating)
        self.learner = self._worker.learner
        self.network = self.learner.network
        if not self.network.packable:
            raise BadInput(f"{config.model.path} cannot share prefixes, so there is no saving to measure.")
        self._warm_up()

    def _warm_up(self) -> None:
        """Imports and first calls are paid once in a run, so they are no part of a step."""
        match = self._seating.training_match(_WARM_UP_SEED, 1, 0, 0)
        short = replace(match, rules=replace(match.rules, max_days=1, discussion_rounds=0, mafia_talk_rounds=0))
        (rollout,) = play_matches([short], self._worker.roster, Rollout.of)
        self.learner.accumulate([sample for sample in rollout.samples if sample.targets][:1])

    def play(self, seeds: Sequence[int]) -> Played:
        scorer, size = self.learner.scorer, self.config.algorithm.group_size
        scorer.clear()
        scorer.work, began = Work(), perf_counter()
        matches = [self._seating.training_match(s, 1, g, n) for g, s in enumerate(seeds) for n in range(size)]
        games = play_matches(matches, self._worker.roster, lambda episode: (episode, Rollout.of(episode)))
        groups = [[rollout for _, rollout in games[start : start + size]] for start in range(0, len(games), size)]
        # Every other game is called a win. A group with equal rewards would give neither learner any work.
        for place, (_, rollout) in enumerate(games):
            rollout.trace["rewards"] = dict.fromkeys(rollout.trace["rewards"], float(place % 2))
        samples = [sample for group in groups for game in credit_group(group, False) for sample in game]
        played = Played(
            [episode for episode, _ in games],
            [rollout.trace for _, rollout in games],
            samples,
            perf_counter() - began,
            scorer.work,
        )
        scorer.work = Work()
        return played

    def learn(self, played: Played) -> tuple[dict[str, Any], float]:
        began = perf_counter()
        return self.learner.learn(played.samples), perf_counter() - began


def compare(step: Step, seed: int, one_in: int, matmul_rate: float) -> dict[str, Any]:
    adapter, network, played = step.learner.adapter(), step.network, step.play([seed])
    learnt, learner_seconds = step.learn(played)

    calls: dict[bool, list[Tokens]] = {True: [], False: []}
    decisions = [(episode, d) for episode in played.episodes for d in episode.decisions]
    for episode, decision in decisions:
        if tokens := decision.call and decision.call.completion.tokens:
            calls[episode.is_trainable(decision.player)].append(tokens)
    policy, frozen = ([_needed(call) for call in calls[trainable]] for trainable in (True, False))
    trunk, top, trained = Tree.of(policy + frozen), Tree.of(policy, frozen), Tree.of(map(inputs_of, played.samples))
    free_played = sum(len(call.reply) for side in calls.values() for call in side if call.allowed is None)
    free_trained = sum(target.allowed is None for sample in played.samples for target in sample.targets)
    flops = len(network.trunk) * layer_flops(network, trunk) + head_flops(network, free_played + 2 * free_trained)
    flops += len(network.top) * (layer_flops(network, top) + layer_flops(network, trained, backward=True))

    rollouts = [
        Rollout(trace, samples_of(e, merge=False)) for trace, e in zip(played.traces, played.episodes, strict=True)
    ]
    baseline = Baseline(step.config, adapter, one_in)
    plain = {
        "rollout": baseline.play(played.episodes),
        "learner": baseline.learn([row for game in credit_group(rollouts, False) for row in game]),
    }
    ours = {
        "rollout": (played.seconds, max(played.work.trunk_tokens, played.work.top_tokens), top.tokens),
        "learner": (learner_seconds, learnt["learner_tokens"], trained.tokens),
    }
    parts = {
        name: {
            "seconds": seconds,
            "speedup": plain[name].seconds / seconds,
            "tokens": tokens,
            "tree_tokens": tree,
            "token_overhead": tokens / tree,
            "token_saving": plain[name].tokens / tokens,
            "baseline": asdict(plain[name]),
        }
        for name, (seconds, tokens, tree) in ours.items()
    }
    # A warned reply is tried again, and each attempt counts as a decision.
    legal = [decision for _, decision in decisions if decision.ruling is Ruling.ACCEPTED]
    return {
        "seed": played.episodes[0].match.seed,
        "decisions": len(decisions),
        "illegal_decisions": len(decisions) - len(legal),
        "step_speedup": sum(cost.seconds for cost in plain.values()) / (played.seconds + learner_seconds),
        "token_overhead": max(part["token_overhead"] for part in parts.values()),
        "flops_utilisation": flops / (played.work.seconds + learner_seconds) / matmul_rate,
        "calls_per_decision": played.work.calls / len(decisions),
        "overhead_ms": 1000 * (played.seconds - played.work.seconds) / len(decisions),
        "logprob_gap": baseline.logprob_gap,
        **parts,
    }


def _needed(call: Tokens) -> list[int]:
    """A call's tokens, up to the last one that was sampled."""
    sampled = [at for at in range(len(call.reply)) if call.allowed is None or len(call.allowed[at]) > 1]
    return call.prompt + call.reply[: sampled[-1]] if sampled else []
