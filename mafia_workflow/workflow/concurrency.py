"""How many games to play at once. Chats that outgrew an engine's cache would be computed again at every turn."""

from collections import Counter

from mafia_workflow.rules import Rules
from mafia_workflow.workflow.chat_models import ChatModels
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec


def games_that_fit(match: Match, models: ChatModels, most: int) -> int:
    """Of games like this one."""
    tokens_by_model: Counter[str] = Counter()
    for role in match.rules.cast:
        spec = match.lineup.players[role]
        if spec.style.prompt == "chat" and spec.kind in ("local", "provided"):
            tokens_by_model[spec.model] += chat_tokens(match.rules, spec)
    fitting = [(models.cache_tokens(model) or most * tokens) // tokens for model, tokens in tokens_by_model.items()]
    return max(1, min([most, *fitting]))


def chat_tokens(rules: Rules, spec: PlayerSpec) -> int:
    """A rough length for one seat's chat, beyond the rules that all seats share."""
    reply = spec.sampling.max_reply_tokens
    speech = 15 if rules.speech == "claims" else 5 + min(reply, rules.speech_limit // 4)
    turn = 50 + (0 if spec.style.answer == "choice" else reply // 2)
    rounds = rules.discussion_rounds if rules.discussion == "scheduled" else 2
    day = rounds * (rules.players * speech + turn) + 3 * turn
    return day * min(rules.max_days, rules.players // 3)
