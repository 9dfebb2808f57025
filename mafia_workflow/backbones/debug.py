"""The debug backbone: a few games in this process, printed with the samples that they would train on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mafia_workflow.algorithms.groups import ScoredGame, score_groups
from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.engines.pretrained import load_tokenizer
from mafia_workflow.training.dataset import step_deals
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.traces.sequences import TokenSequence
from mafia_workflow.workflow.traces.story import story
from mafia_workflow.workflow.traces.trace import Trace
from mafia_workflow.workflow.traces.trajectory import Trajectory


def debug(plan: Plan) -> Iterator[tuple[Trace, str]]:
    """Each game, with the text to print. Nothing is trained or written."""
    config, players = plan.config, plan.players
    device = "cpu" if config.local.device == "auto" else config.local.device
    in_this_process = config.local.model_copy(update={"device": device, "engine": "transformers", "vllm_url": None})
    roster = Roster(in_this_process, config.hosted)
    roster.models.provide(players.policy, roster.models.of(replace(players.policy, kind="local")))
    tokenizer = load_tokenizer(players.policy.model, players.policy.tokenizer_folder)
    step, pool = config.warm_steps + 1, [players.policy]
    for number, deal in enumerate(step_deals(plan.train_deals, 1, config.debug.seeds)):
        matches = players.group(deal, step, number, config.debug.group_size, pool=pool)
        group = play_matches(matches, roster, Trajectory.of)
        for place, game in enumerate(score_groups([group], plan.rubric, config.algorithm)[0]):
            trace = game.trace()
            trained = {sample.side for sample in game.samples}
            dropped = [
                each
                for each in game.trajectory.sequences
                if game.advantages[each.side] is None and each.side not in trained
            ]
            shown = [_described(each, game, tokenizer) for each in (*game.samples, *dropped)]
            yield trace, "\n".join([f"=== Group {number}, game {place} ===\n{story(trace)}\n", *shown])


def _described(sample: TokenSequence, game: ScoredGame, tokenizer: Any) -> str:
    reward = game.score.rewards[sample.side]
    advantage = "none (dropped: the game is void, or its group's rewards are equal)"
    if isinstance(sample, Sample):
        advantage = " then ".join(f"{each:+.3f}" for each in dict.fromkeys(sample.advantages))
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
