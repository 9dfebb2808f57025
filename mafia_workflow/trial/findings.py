"""What a trial says of the whole run. The time and the disk are estimates, scaled up from its last steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.readiness.sizes import GB, Sizes
from mafia_workflow.rules import Ruling
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics, mean_of
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.starting_weights import needs_merging
from mafia_workflow.workflow.traces.chats import seat_chats
from mafia_workflow.workflow.traces.trace import Trace

_FLOAT32_BYTES = 4


@dataclass(frozen=True)
class Trial:
    plan: Plan
    steps: list[Metrics]
    games: list[Trace]
    wall_seconds: float
    games_bytes: int


def findings(plan: Plan, sizes: Sizes, trial: Trial, refusal: str | None) -> dict[str, Any]:
    steps = [step for step in trial.steps if step["phase"] == RunPhase.TRAIN]
    games = [game for game in trial.games if game["context"]["phase"] == RunPhase.TRAIN]
    groups = sum(step["groups"] for step in steps)
    gaps = [step["logprob_gap_mean"] for step in steps if "logprob_gap_mean" in step]
    figures: dict[str, Any] = {
        "games": len(games),
        "legal_rate": mean_of([turn["ruling"] == Ruling.ACCEPTED for turn in _first_tries(games)]),
        "games_finished": mean_of([game["stop"] == Stop.FINISHED for game in games]),
        "groups_with_signal": 1 - sum(step["groups_dropped"] for step in steps) / groups,
        "logprob_gap": max(gaps, default=None),
        "hours": _seconds(plan, trial) / 3600,
        "disk_gb": _bytes(plan, sizes, trial) / GB,
    }
    for kind, name in {"loss": "losses", "grad_norm": "gradient_norms"}.items():
        figures[name] = {key.partition("/")[2]: value for key, value in steps[0].items() if key.startswith(f"{kind}/")}
    figures["clip_fraction"] = steps[0].get("clip_fraction")
    warnings = list(_warnings(plan, games, figures))
    if refusal:
        warnings.append(f"A real run would be refused. {refusal}")
    return figures | {"transcript": _transcript(games), "warnings": warnings}


def _policy_turns(game: Trace) -> list[dict[str, Any]]:
    trainable = {seat["name"] for seat in game["seats"] if seat["trainable"]}
    return [turn for turn in game["decisions"] if turn["player"] in trainable and turn["call"]]


def _first_tries(games: Sequence[Trace]) -> Iterator[dict[str, Any]]:
    for game in games:
        last_ruling: dict[str, str] = {}
        for turn in _policy_turns(game):
            if last_ruling.get(turn["player"]) != Ruling.WARNED:
                yield turn
            last_ruling[turn["player"]] = turn["ruling"]


def _transcript(games: Sequence[Trace]) -> list[dict[str, str]]:
    """Of the policy's seat that had the most turns, in the first game in which it had any."""
    for game in games:
        if players := [turn["player"] for turn in _policy_turns(game)]:
            chats = seat_chats(game)[max(players, key=players.count)]
            return [message for chat in chats for message in chat.messages]
    return []


def _warnings(plan: Plan, games: Sequence[Trace], figures: dict[str, Any]) -> Iterator[str]:
    untaught = " That is before the warm start has finished teaching it." if plan.config.warm_steps else ""
    erred = [game for game in games if any(turn["ruling"] == Ruling.FORFEITED for turn in _policy_turns(game))]
    if 2 * len(erred) > len(games):
        if plan.config.workflow_args.on_error == "end":
            effect, remedy = "ended in an error of the policy's", "Set workflow_args.on_error=forfeit. "
        else:
            effect, remedy = "had a turn that the policy forfeited", ""
        yield (
            f"{len(erred)} of {len(games)} games {effect}, so training would teach the format first.{untaught} {remedy}"
            "Read the transcript: the model may need more model.max_reply_tokens, model.thinking=false, "
            "or workflow_args.answer=choice."
        )
    if not figures["groups_with_signal"]:
        yield "In every group, all games had the same reward, so GRPO would have had nothing to learn from."


def _held_out_games(plan: Plan) -> int:
    """Of the policy, over the whole run."""
    return (1 + plan.times_due(plan.config.algorithm.eval_interval_steps)) * len(plan.held_out(0))


def _games_per_step(plan: Plan) -> int:
    return plan.config.algorithm.batch_size * plan.config.algorithm.group_size


def _seconds(plan: Plan, trial: Trial) -> float:
    config = plan.config
    more_engines, more_trainers = _speed_ups(plan, trial.plan)

    def seconds_a_game(step: Metrics) -> tuple[float, float]:
        """Of playing it, and of learning from it."""
        games = step["games"] or _games_per_step(trial.plan)  # A step on a file of chats plays none.
        return step["rollout_seconds"] / games / more_engines, step.get("learner_seconds", 0.0) / games / more_trainers

    playing, learning = seconds_a_game(trial.steps[-1])
    training = config.algorithm.total_steps * _games_per_step(plan) * (playing + learning)
    if config.warm_steps:
        last_warm = trial.steps[trial.plan.config.warm_steps - 1]
        training += config.warm_steps * _games_per_step(plan) * sum(seconds_a_game(last_warm))
    # In a control's game, only the auxiliary's seats are a model.
    frozen_share = mean_of([role not in config.trainable_roles for role in config.game_rules.cast]) or 0.0
    control_games = sum(map(len, plan.controls().values())) * frozen_share * plan.matchmaker.auxiliary.is_a_model
    in_steps = sum(step["rollout_seconds"] + step.get("learner_seconds", 0.0) for step in trial.steps)
    starting = trial.wall_seconds - in_steps
    return starting + training + (_held_out_games(plan) + control_games) * playing


def _speed_ups(plan: Plan, small: Plan) -> tuple[float, float]:
    """Of the rollout and of the update, from a cluster's other nodes."""
    if plan.config.backbone != "trinity" or plan.config.cluster.tinker:
        return 1.0, 1.0
    whole, one_node = Budget.of(translate(plan)), Budget.of(translate(small))
    return whole.policy / one_node.policy, whole.trainer / one_node.trainer


def _bytes(plan: Plan, sizes: Sizes, trial: Trial) -> float:
    config = plan.config
    kept = config.logging.games_per_step
    kept = _games_per_step(plan) if kept is None else min(kept, _games_per_step(plan))
    traces = (config.last_step * kept + _held_out_games(plan)) * trial.games_bytes / len(trial.games)
    merged_model = _FLOAT32_BYTES * sizes.policy_parameters * needs_merging(config.model.path)
    return traces + sizes.all_checkpoints + merged_model
