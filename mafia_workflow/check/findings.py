"""What a trial says of the whole run. The time and the disk are estimates, scaled up from its last steps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.check.sizes import GB, Sizes
from mafia_workflow.rules import Ruling
from mafia_workflow.training.plan import Plan
from mafia_workflow.training.records.metrics import Metrics, mean_of
from mafia_workflow.workflow.episode import Stop
from mafia_workflow.workflow.player_names import POLICY, PlayerName
from mafia_workflow.workflow.run_phase import RunPhase
from mafia_workflow.workflow.starting_weights import INITIAL_MODEL
from mafia_workflow.workflow.traces.chats import seat_chats
from mafia_workflow.workflow.traces.trace import Trace

_FLOAT32_BYTES = 4
# A frozen model that forfeits more of its turns than this gets a warning.
_MOST_FORFEITS = 0.2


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
    first_tries = [turn for game in games for turn in _first_tries(_policy_turns(game))]
    figures: dict[str, Any] = {
        "games": len(games),
        "legal_rate": mean_of([turn["ruling"] == Ruling.ACCEPTED for turn in first_tries]),
        "other_seats": _other_seats(trial.games),
        "games_finished": mean_of([game["stop"] == Stop.FINISHED for game in games]),
        "groups_with_signal": 1 - sum(step["groups_dropped"] for step in steps) / groups,
        "logprob_gap": max(gaps, default=None),
        "hours": _seconds(plan, trial) / 3600,
        "disk_gb": _bytes(plan, sizes, trial) / GB,
    }
    for kind, name in {"loss": "losses", "grad_norm": "gradient_norms", "pass_seconds": "pass_seconds"}.items():
        figures[name] = {key.partition("/")[2]: value for key, value in steps[0].items() if key.startswith(f"{kind}/")}
    figures["clip_fraction"] = steps[0].get("clip_fraction")
    warnings = list(_warnings(plan, games, figures))
    if refusal:
        warnings.append(f"A real run would be refused. {refusal}")
    return figures | {"transcript": _transcript(games), "warnings": warnings}


def _policy_turns(game: Trace) -> list[dict[str, Any]]:
    trainable = {seat["name"] for seat in game["seats"] if seat["trainable"]}
    return [turn for turn in game["decisions"] if turn["player"] in trainable and turn["call"]]


def _first_tries(turns: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """These turns of one game, less those that were asked again after a warning."""
    last_ruling: dict[str, str] = {}
    for turn in turns:
        if last_ruling.get(turn["player"]) != Ruling.WARNED:
            yield turn
        last_ruling[turn["player"]] = turn["ruling"]


def _other_seats(games: Sequence[Trace]) -> dict[str, dict[str, float]]:
    """How legally each model played that is not trained: the opponents, partners and frozen roles."""
    first_tries: dict[str, list[dict[str, Any]]] = defaultdict(list)
    forfeits: Counter[str] = Counter()
    for game in games:
        for seat in game["seats"]:
            turns = [turn for turn in game["decisions"] if turn["player"] == seat["name"] and turn["call"]]
            if turns and not seat["trainable"]:
                first_tries[seat["player"]] += _first_tries(turns)
                forfeits[seat["player"]] += sum(turn["ruling"] == Ruling.FORFEITED for turn in turns)
    return {
        player: {
            "turns": len(turns),
            "legal_rate": sum(turn["ruling"] == Ruling.ACCEPTED for turn in turns) / len(turns),
            "forfeit_rate": forfeits[player] / len(turns),
        }
        for player, turns in sorted(first_tries.items())
    }


def _transcript(games: Sequence[Trace]) -> list[dict[str, str]]:
    """The chat of the policy's seat that had the most turns, in the first game in which it had any."""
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
    for player, seat in figures["other_seats"].items():
        is_the_policy = PlayerName.parse(player).word == POLICY
        if seat["forfeit_rate"] > _MOST_FORFEITS and not is_the_policy:
            yield (
                f"The frozen player {player} forfeited {seat['forfeit_rate']:.0%} of its {seat['turns']} turns, so the "
                "policy would learn to beat nobody. It may need more auxiliary_model.max_reply_tokens, or "
                "auxiliary_model.thinking=false."
            )


def _held_out_games(plan: Plan) -> int:
    """How many held-out games the policy plays in the whole run."""
    return (1 + plan.times_due(plan.config.algorithm.eval_interval_steps)) * sum(map(len, plan.held_out(0)))


def _games_per_step(plan: Plan) -> int:
    return plan.config.algorithm.batch_size * plan.config.algorithm.group_size


def _seconds(plan: Plan, trial: Trial) -> float:
    config = plan.config
    more_engines, more_trainers = _speed_ups(plan, trial.plan)

    def seconds_a_game(step: Metrics) -> tuple[float, float]:
        """The seconds spent playing one game, and learning from it."""
        games = step["games"] or _games_per_step(trial.plan)  # A step on a file of chats plays none.
        return step["rollout_seconds"] / games / more_engines, step.get("learner_seconds", 0.0) / games / more_trainers

    playing, learning = seconds_a_game(trial.steps[-1])
    training = config.algorithm.total_steps * _games_per_step(plan) * (playing + learning)
    if config.warm_steps:
        last_warm = trial.steps[trial.plan.config.warm_steps - 1]
        training += config.warm_steps * _games_per_step(plan) * sum(seconds_a_game(last_warm))
    # In a control's game, only the auxiliary's seats are a model.
    frozen_share = mean_of([role not in config.trainable_roles for role in config.game_rules.cast]) or 0.0
    control_games = sum(map(len, plan.controls())) * frozen_share * plan.players.auxiliary.is_a_model
    in_steps = sum(step["rollout_seconds"] + step.get("learner_seconds", 0.0) for step in trial.steps)
    starting = trial.wall_seconds - in_steps
    # The probes are played for step 0 and for the last step.
    probe_games = 2 * sum(map(len, plan.probes(config.last_step)))
    return starting + training + (_held_out_games(plan) + control_games + probe_games) * playing


def _speed_ups(plan: Plan, small: Plan) -> tuple[float, float]:
    """How many times faster a cluster's other nodes make the rollout, and the update."""
    if plan.config.backbone != "trinity" or plan.config.cluster.tinker:
        return 1.0, 1.0
    whole, one_node = Budget.of(translate(plan)), Budget.of(translate(small))
    return whole.policy / one_node.policy, whole.trainer / one_node.trainer


def _bytes(plan: Plan, sizes: Sizes, trial: Trial) -> float:
    config = plan.config
    kept = config.logging.games_per_step
    kept = _games_per_step(plan) if kept is None else min(kept, _games_per_step(plan))
    traces = (config.last_step * kept + _held_out_games(plan)) * trial.games_bytes / len(trial.games)
    is_merged = Path(plan.players.policy.model).name == INITIAL_MODEL
    merged_model = _FLOAT32_BYTES * sizes.policy_parameters * is_merged
    return traces + sizes.all_checkpoints + merged_model
