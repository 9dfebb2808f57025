"""Settings that were given, and that other settings leave with nothing to do."""

from collections.abc import Collection, Iterator

from mafia_workflow.config.schema import Config
from mafia_workflow.rules import Side


def ineffective(config: Config, on_command_line: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each such key, with the reason."""
    rules = config.game_rules
    unused_rules = {
        "discussion_rounds": rules.discussion != "scheduled" and f"under discussion: {rules.discussion}",
        "overpower": rules.discussion == "bidding" and "under discussion: bidding",
        "self_heal": not rules.witch and "without a Witch",
        "mafia_talk_rounds": rules.mafia == 1 and "with one Mafia",
        "speech_limit": rules.speech == "claims" and "under speech: claims",
    }
    for name, reason in unused_rules.items():
        if reason and name in config.rules:
            yield f"rules.{name}", reason
    has_ballots = "vote" in config.workflow_args.decisions and Side.TOWN in config.trainable_sides
    if config.algorithm.listening_coefficient and not has_ballots:
        yield "algorithm.listening_coefficient", "unless the model makes Town's votes"
    # A file may serve several backbones. An argument is meant for this one.
    unread_sections = ("local",) if config.backbone == "trinity" else ("cluster", "trinity")
    for key in on_command_line:
        if key.partition(".")[0] in unread_sections:
            yield key, f"on the {config.backbone} backbone"
