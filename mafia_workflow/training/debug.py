"""The debug backbone: a few games in this process, printed with the samples that they would train on."""

from collections.abc import Iterator
from typing import Any

from mafia_workflow.models.sampler import LocalBackend
from mafia_workflow.seeds import step_seeds
from mafia_workflow.training.advantage import credit_group
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.samples import Rollout, Sample
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.story import story
from mafia_workflow.workflow.trace import Trace


def debug(plan: Plan) -> Iterator[tuple[Trace, str]]:
    """Each game, with the text to print. Nothing is trained or written."""
    config, seating = plan.config, plan.seating
    device = "cpu" if config.local.device == "auto" else config.local.device
    roster = Roster(config.local.model_copy(update={"device": device}), config.hosted)
    sampler = roster.sampler(seating.policy.model)
    roster.provide(seating.policy, LocalBackend(sampler, None, seating.policy.sampling))
    step, pool = config.warm_steps + 1, [seating.policy]
    for number, seed in enumerate(step_seeds(plan.train_seeds, 1, config.debug.seeds)):
        matches = [seating.training_match(seed, step, number, n, pool=pool) for n in range(config.debug.group_size)]
        group = play_matches(matches, roster, Rollout.of)
        for rollout in group:
            plan.rubric.score(rollout.trace)
        trained = credit_group(group, config.algorithm.length_normalisation)
        for place, (rollout, samples) in enumerate(zip(group, trained, strict=True)):
            dropped = [s for s in rollout.samples if rollout.trace["advantages"][s.side] is None]
            shown = (_described(sample, rollout, sampler.network.tokenizer) for sample in samples + dropped)
            yield rollout.trace, "\n".join([f"=== Group {number}, game {place} ===\n{story(rollout.trace)}\n", *shown])


def _described(sample: Sample, rollout: Rollout, tokenizer: Any) -> str:
    reward = rollout.trace["rewards"][sample.side]
    advantage = f"{sample.advantage:+.3f}"
    if rollout.trace["advantages"][sample.side] is None:
        advantage = "none (dropped: the game is void, or its group's rewards are equal)"
    pieces, start = [], 0
    for target in sample.targets:
        pieces.append(tokenizer.decode(sample.tokens[start : target.position]))
        pieces.append(f"⟦{tokenizer.decode(sample.tokens[target.position])}⟧")
        start = target.position + 1
    text = "".join([*pieces, tokenizer.decode(sample.tokens[start:])]).replace("⟧⟦", "")
    return (
        f"--- Sample of {sample.player}: {len(sample.tokens)} tokens, {len(sample.targets)} trained (in ⟦ ⟧), "
        f"reward {reward}, advantage {advantage}\n{text}\n"
    )
