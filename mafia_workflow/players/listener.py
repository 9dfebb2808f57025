"""Asking a model seat, off the record, who is Mafia. It is asked in a chat of its own, and nothing is sampled."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.chat import TooLong
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.errors import BadInput
from mafia_workflow.players.prompting.prompts import chatter_to_drop, prompter_for
from mafia_workflow.rules import Action, Ask, Request, Rules, Verb, View, chance
from mafia_workflow.rules.actions import aimed


class Listener:
    def __init__(self, model: TemplatedModel, style: Style, rules: Rules) -> None:
        self._model = model
        self._prompter = prompter_for(style, rules)

    async def suspects(self, view: View, method: str) -> dict[str, float]:
        """A probability for each other living player. They add up to 1."""
        shown, back = self._prompter.as_shown(view, order_key=())
        candidates = tuple(name for name in shown.alive if name != shown.player)
        if method == "ballot":
            scores = await self._on_a_ballot(shown, candidates)
        else:
            scores = await asyncio.gather(*(self._alone(shown, name) for name in candidates))
        weights = [math.exp(score - max(scores)) for score in scores]
        names = back.names(candidates) if back else candidates
        return {name: weight / sum(weights) for name, weight in zip(names, weights, strict=True)}

    async def probabilities(self, view: View, order_key: chance.Key) -> dict[Action, float]:
        """Of each legal action, on this turn's own question."""
        shown, back = self._prompter.as_shown(view, order_key)
        answers = self._prompter.answers(shown)
        logprobs = await self._weigh(shown, self._prompter.turn_question(shown, order_key), tuple(answers))
        actions = map(back.action, answers.values()) if back else answers.values()
        return {action: math.exp(logprob) for action, logprob in zip(actions, logprobs, strict=True)}

    async def _on_a_ballot(self, view: View, candidates: tuple[str, ...]) -> list[float]:
        """The seat's own vote question, with its options in one order and in the reverse."""
        ballot = Request(Ask.VOTE, aimed(Verb.VOTE, candidates))
        questions = {self._prompter.question(ballot, view, order) for order in (candidates, candidates[::-1])}
        answers = await asyncio.gather(*(self._weigh(view, question, candidates) for question in sorted(questions)))
        return [fmean(logprobs) for logprobs in zip(*answers, strict=True)]

    async def _alone(self, view: View, name: str) -> float:
        """The log-odds of guilt. Yes means guilty in one question and not in the other, so a bias to it cancels."""
        say = self._prompter.say
        options = say("answer.yes"), say("answer.no")
        asked = (self._weigh(view, say(key, target=name), options) for key in ("ask.is_killer", "ask.is_town"))
        (is_killer, not_killer), (is_town, not_town) = await asyncio.gather(*asked)
        return fmean([is_killer - not_killer, not_town - is_town])

    async def _weigh(self, view: View, question: str, options: tuple[str, ...]) -> Sequence[float]:
        prompter = self._prompter
        for dropped in chatter_to_drop(view):
            text = f"{prompter.history(view, dropped)}\n{question}"
            messages = [{"role": "system", "content": prompter.system}, {"role": "user", "content": text}]
            with suppress(TooLong):
                return await self._model.weigh(messages, options, labelled=prompter.style.answer != "choice")
        raise BadInput("beliefs: the question does not fit in the model's context. Raise context_tokens.")
