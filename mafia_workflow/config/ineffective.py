"""Settings that were given, and that other settings leave with nothing to do."""

from collections.abc import Collection, Iterator

from mafia_workflow.config.schema import Config
from mafia_workflow.rules import Rules, Side

_GAME_JUDGES = ("win", "vote_accuracy")


def ineffective(config: Config, on_command_line: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each such key, with the reason."""
    # With rules by row, a setting may serve some tables and not others.
    if not config.dataset.rules_by_row:
        yield from ineffective_rules(config.game_rules, config.rules)
    has_ballots = "vote" in config.workflow_args.decisions and Side.TOWN in config.trainable_sides
    if config.algorithm.listening_coefficient and not has_ballots:
        yield "algorithm.listening_coefficient", "unless the model makes Town's votes"
    if config.reward.judges.keys() <= {*_GAME_JUDGES, "speaking"}:
        yield from ineffective_weights(config, _GAME_JUDGES)
    if config.reward.judges.get("win") == 0 and config.algorithm.policy_coefficient and _has_other_rewards(config):
        yield (
            "reward.judges.win: 0",
            "on errors or other judges, which still train. algorithm.policy_coefficient=0 is off",
        )
    if "algorithm.kl_reference" in on_command_line and not config.algorithm.kl_coefficient:
        yield "algorithm.kl_reference", "while algorithm.kl_coefficient is 0"
    arguments = config.workflow_args
    if arguments.speech_tokens and config.game_rules.speech == "claims":
        yield "workflow_args.speech_tokens", "under speech: claims"
    if config.algorithm.entropy_coefficient and config.algorithm.entropy_on == "choices" and arguments.answer == "text":
        yield "algorithm.entropy_coefficient", "on choices, since answer: text has none"
    # A file may serve several backbones. An argument is meant for this one.
    unread_sections = ("local",) if config.backbone == "trinity" else ("cluster", "trinity")
    for key in on_command_line:
        if key.partition(".")[0] in unread_sections:
            yield key, f"on the {config.backbone} backbone"


def _has_other_rewards(config: Config) -> bool:
    """Than the win. A penalty for an error is one."""
    arguments = config.workflow_args
    is_always_legal = arguments.answer == "choice" and (config.game_rules.speech == "claims" or arguments.speech_tokens)
    return any(config.reward.judges.values()) or not is_always_legal


def ineffective_weights(config: Config, game_judges: Collection[str]) -> Iterator[tuple[str, str]]:
    """`game_judges` give one number for a whole game. `grpo` divides their sum by its spread within the group."""
    weights = {name: weight for name, weight in config.reward.judges.items() if weight and name in game_judges}
    if config.algorithm.estimator == "grpo" and len(weights) == 1:
        ((name, weight),) = weights.items()
        if abs(weight) != 1:
            reason = "under algorithm.estimator: grpo, which divides it out. It only scales the judge against errors"
            yield f"The size of the weight of `{name}` in reward.judges", reason


def ineffective_rules(rules: Rules, given: Collection[str]) -> Iterator[tuple[str, str]]:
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
