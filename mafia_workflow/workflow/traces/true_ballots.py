"""The labels of the listening loss: each Town ballot's prompt, followed by the name of a true Mafia."""

from collections.abc import Iterator, Sequence

from mafia_workflow.rules import Ask, Side
from mafia_workflow.rules.roles import KILLERS
from mafia_workflow.workflow.episode import Episode
from mafia_workflow.workflow.traces.sequences import Target, TokenSequence


def true_ballots(episode: Episode) -> Iterator[TokenSequence]:
    """One for each Mafia that the ballot could have named. The roles are labels, and are in no prompt."""
    roles = episode.game.roles
    for number, decision in enumerate(episode.decisions):
        call = decision.call
        is_towns_ballot = decision.ask in (Ask.VOTE, Ask.RUNOFF) and roles[decision.player].side is Side.TOWN
        if not (call and call.completion.tokens and is_towns_ballot and episode.is_trainable(decision.player)):
            continue
        tokens, options = call.completion.tokens, call.completion.choice_ids
        # With the seat's own reasoning, if it wrote any.
        prompt = tokens.prompt + tokens.reply[: call.completion.choice_start]
        for name, reply in zip(call.choice_targets, options, strict=True):
            if name and roles[name] in KILLERS:
                # An answer that was not held to the legal ones is trained over the whole vocabulary.
                masks = dict(_forks(reply, options)) if tokens.allowed else dict.fromkeys(range(len(reply)))
                targets = [Target(len(prompt) + at, 0.0, mask, number, rejected=False) for at, mask in masks.items()]
                yield TokenSequence(decision.player, Side.TOWN, [*prompt, *reply], targets)


def _forks(reply: tuple[int, ...], options: Sequence[tuple[int, ...]]) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each place in the reply at which another option parts from it, with the tokens that are allowed there."""
    for at in range(len(reply)):
        allowed = {option[at] for option in options if option[:at] == reply[:at]}
        if len(allowed) > 1:
            yield at, tuple(sorted(allowed))
