"""Settings that were given, and that other settings leave with nothing to do."""

from collections.abc import Collection, Iterator
from operator import attrgetter

from mafia_workflow.config.schema import Config
from mafia_workflow.rules import Role, Rules, Side

_GAME_JUDGES = ("win", "vote_accuracy")
_DEFAULTS = Config()

# A dotted key, or a section, and why it would do nothing. The reason is False where it does something.
Reasons = dict[str, str | bool]


def ineffective(config: Config, on_command_line: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each setting that has no effect, with the reason."""
    # With rules by row, a setting may serve some tables and not others.
    if not config.dataset.rules_by_row:
        yield from ineffective_rules(config.game_rules, config.rules)
        decisions = config.workflow_args.decisions
        for role in decisions if isinstance(decisions, dict) else ():
            if role not in config.game_rules.roles:
                yield f"workflow_args.decisions.{role}", "at a table without that role"
    if config.reward.judges.keys() <= {*_GAME_JUDGES, "speaking"}:
        yield from ineffective_weights(config, _GAME_JUDGES)
    if config.reward.judges.get("win") == 0 and config.algorithm.policy_coefficient and _has_other_rewards(config):
        yield (
            "reward.judges.win: 0",
            "on errors or other judges, which still train. algorithm.policy_coefficient=0 is off",
        )
    # A saved file spells out every default, so only another value shows that something was asked for.
    for key, reason in _idle_in_learning(config).items():
        if reason and _is_changed(config, key):
            yield key, str(reason)
    # A file may serve several backbones, and several runs that extend it. An argument is meant for this run.
    idle_here = _idle_in_this_run(config)
    for key in on_command_line:
        reason = idle_here.get(key) or idle_here.get(key.partition(".")[0], False)
        if reason:
            yield key, str(reason)


def _is_changed(config: Config, key: str) -> bool:
    return attrgetter(key)(config) != attrgetter(key)(_DEFAULTS)


def _idle_in_learning(config: Config) -> Reasons:
    """The settings whose lack of effect would mislead a study, wherever they were given."""
    algorithm, arguments = config.algorithm, config.workflow_args
    town = [role for role in config.trainable_roles if role.side is Side.TOWN]
    has_ballots = any("vote" in arguments.decisions_of(role) for role in town)
    # A loss of the user's own may do anything with the clips.
    is_built_in = algorithm.loss in ("ppo", "gspo")
    without_policy_term = not algorithm.policy_coefficient and "while algorithm.policy_coefficient is 0"
    with_one_update = (
        is_built_in
        and algorithm.updates_per_step == 1
        and "while algorithm.updates_per_step is 1, since every ratio is then 1. The update is that of plain `ppo`"
    )
    without_ratios = without_policy_term or with_one_update
    has_no_choices = algorithm.entropy_on == "choices" and arguments.answer == "text"
    return {
        "algorithm.loss": without_ratios,
        "algorithm.clip_low": without_ratios,
        "algorithm.clip_high": without_ratios,
        "algorithm.dual_clip": without_ratios or (algorithm.loss == "gspo" and "under algorithm.loss: gspo"),
        "algorithm.shuffle_rewards": without_policy_term,
        "algorithm.listening_coefficient": not has_ballots and "unless the model makes Town's votes",
        "algorithm.entropy_coefficient": has_no_choices and "on choices, since answer: text has none",
        "workflow_args.speech_tokens": config.game_rules.speech == "claims" and "under speech: claims",
        "opponents.window_steps": not config.opponents.curriculum and "without opponents.curriculum",
        "cluster.tinker_url": not config.cluster.tinker and "while cluster.tinker is false",
    }


def _idle_in_this_run(config: Config) -> Reasons:
    """The settings that a file may hold for other runs, and that this one does not read."""
    algorithm, local = config.algorithm, config.local
    on_this_backbone = f"on the {config.backbone} backbone"
    has_a_pool = config.evaluation.league_games or "past" in config.model_dump_json(include={"opponents", "partners"})
    makes_every_decision = not any(map(config.workflow_args.delegates, Role))
    without_held_out = not config.evaluation.games and "while evaluation.games is 0"
    without_vllm = local.engine == "transformers" and "under local.engine: transformers"
    reasons: Reasons = {
        "local": config.backbone == "trinity" and on_this_backbone,
        "cluster": config.backbone != "trinity" and on_this_backbone,
        "trinity": config.backbone != "trinity" and on_this_backbone,
        "debug": config.backbone != "debug" and on_this_backbone,
        "algorithm.kl_reference": not algorithm.kl_coefficient and "while algorithm.kl_coefficient is 0",
    }
    if_changed: Reasons = {
        "algorithm.estimator": not algorithm.policy_coefficient and "while algorithm.policy_coefficient is 0",
        "algorithm.entropy_on": not algorithm.entropy_coefficient and "while algorithm.entropy_coefficient is 0",
        "workflow_args.delegate": makes_every_decision and "while the model makes every decision",
        "opponents.pool_size": not has_a_pool and "without `past` in a mix, or evaluation.league_games",
        "evaluation.opponents": without_held_out,
        "evaluation.judges": without_held_out,
        "local.vllm_args": without_vllm or (bool(local.vllm_url) and "on the server at local.vllm_url"),
        "local.gpu_memory_fraction": without_vllm,
    }
    return reasons | {key: reason for key, reason in if_changed.items() if _is_changed(config, key)}


def _has_other_rewards(config: Config) -> bool:
    """Whether anything but the win is rewarded. A penalty for an error counts."""
    arguments = config.workflow_args
    is_always_legal = arguments.answer == "choice" and (config.game_rules.speech == "claims" or arguments.speech_tokens)
    return any(config.reward.judges.values()) or not is_always_legal


def ineffective_weights(config: Config, game_judges: Collection[str]) -> Iterator[tuple[str, str]]:
    """A lone judge's weight, which `grpo` divides out. `game_judges` are those that score a whole game."""
    weights = {name: weight for name, weight in config.reward.judges.items() if weight and name in game_judges}
    if config.algorithm.estimator == "grpo" and len(weights) == 1:
        ((name, weight),) = weights.items()
        if abs(weight) != 1:
            reason = "under algorithm.estimator: grpo, which divides it out. It only scales the judge against errors"
            yield f"The size of the weight of `{name}` in reward.judges", reason


def ineffective_rules(rules: Rules, given: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each of the given rules that the others leave with no effect, with the reason."""
    reasons = {
        "discussion_rounds": rules.discussion != "scheduled" and f"under discussion: {rules.discussion}",
        "overpower": rules.discussion == "bidding" and "under discussion: bidding",
        "self_heal": not rules.witch and "without a Witch",
        "mafia_talk_rounds": rules.mafia == 1 and "with one Mafia",
        "speech_limit": rules.speech == "claims" and "under speech: claims",
    }
    for name, reason in reasons.items():
        if reason and name in given:
            yield f"rules.{name}", reason
