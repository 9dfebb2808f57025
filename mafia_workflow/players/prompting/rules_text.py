"""The rules as a player reads them, written from the settings in force. It is the same for every seat."""

from collections import Counter
from collections.abc import Iterator

from mafia_workflow.players.prompting.phrasebook import Phrasebook
from mafia_workflow.rules import Role, Rules
from mafia_workflow.rules.claims import menu
from mafia_workflow.rules.discussion import BID_SPEECHES, CREDITS, TOP_BID
from mafia_workflow.rules.roles import INVESTIGATORS


def rules_text(rules: Rules, say: Phrasebook, answer: str | None) -> str:
    counts = Counter(rules.cast).items()
    cast = [say("rules.cast_entry", count=count, role=say.role(role, count)) for role, count in counts]
    paragraphs = [
        [
            say("rules.cast", players=rules.players, cast=say.listed(cast)),
            say("rules.win" if rules.mafia_wins == "parity" else "rules.side_kill", max_days=rules.max_days),
        ],
        _night(rules, say),
        _discussion(rules, say),
        [
            say("rules.vote"),
            say("rules.abstain" if rules.abstain else "rules.no_abstain"),
            say("rules.self_vote" if rules.self_vote else "rules.no_self_vote"),
            say(("rules.runoff" if rules.runoff else "rules.no_runoff") + "_nobody" * (rules.final_tie == "nobody")),
            say("rules.reveal" if rules.reveal_roles else "rules.no_reveal"),
            say("rules.last_words") if rules.last_words else "",
        ],
        [say("rules.quotes"), say(f"rules.{answer}") if answer else ""],
    ]
    return "\n".join(filter(None, (" ".join(filter(None, paragraph)) for paragraph in paragraphs)))


def _night(rules: Rules, say: Phrasebook) -> Iterator[str]:
    yield say(f"rules.{rules.first_phase}_first")
    if rules.fixed_night:
        yield say("rules.fixed_night")
        investigators = [role for role in rules.roles if role in INVESTIGATORS]
        yield from (say("rules.fixed_check", role=say.role(role)) for role in investigators)
        yield "" if rules.first_night_kill else say("rules.no_first_kill")
        return
    yield say("rules.kill" if rules.mafia == 1 else "rules.pack_kill")
    yield say("rules.kill_partner" if rules.kill_partner else "rules.no_kill_partner")
    if rules.mafia > 1 and rules.mafia_talk_rounds:
        yield say("rules.talk", rounds=rules.mafia_talk_rounds)
    for role in rules.roles:
        if role not in (rules.killer, Role.VILLAGER):
            yield say(f"rules.{role}")
        if role is Role.WITCH:
            yield say("rules.self_heal" if rules.self_heal else "rules.no_self_heal")
    yield "" if rules.first_night_kill else say("rules.no_first_kill")
    yield say("rules.night_pass") if rules.night_pass else ""


def _discussion(rules: Rules, say: Phrasebook) -> Iterator[str]:
    if rules.discussion == "open_floor":
        yield say("rules.open_floor", credits=CREDITS)
        yield say("rules.interrupt") if rules.overpower else ""
    elif rules.discussion == "bidding":
        yield say("rules.bidding", speeches=BID_SPEECHES, top_bid=TOP_BID)
    elif rules.discussion_rounds:
        yield say("rules.scheduled", rounds=rules.discussion_rounds)
        yield say("rules.overpower") if rules.overpower else ""
    else:
        yield say("rules.no_discussion")
        if not rules.last_words:
            return
    if rules.speech == "claims":
        sentences = [say.claim(claim) for claim in menu(rules, ("X",), ("X",), None).values()]
        yield say("rules.claims", menu=" / ".join([*sentences, say("answer.pass")]))
    else:
        yield say("rules.free", limit=rules.speech_limit)
