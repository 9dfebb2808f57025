"""A model in a seat: one AgentScope ReActAgent with its own memory, and one model call per decision."""

import asyncio
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from agentscope.agent import ReActAgent
from agentscope.formatter import FormatterBase
from agentscope.memory import InMemoryMemory
from agentscope.message import Msg, TextBlock
from agentscope.model import ChatModelBase, ChatResponse

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.chat import ANSWER_LABEL, ChatModel, Completion, Message, Query, TooLong
from mafia_workflow.errors import BadInput
from mafia_workflow.players.player import Call, ChatSoFar, Player, Reply
from mafia_workflow.players.prompting.labels import Renaming
from mafia_workflow.players.prompting.prompts import chatter_to_drop, prompter_for
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reader import read, said_as_it_is
from mafia_workflow.rules import Action, Ask, Rules, View, chance

# Double ones anywhere, and single ones that are no apostrophe.
_QUOTATION_MARKS = re.compile(r"""["“”„«»「」『』]|^\s*['‘]|(?<=[.!?])['’]""")


class AgentPlayer:
    """A seat that a chat model plays.

    `order_key` orders the options in its prompts, and `sample_key` seeds its replies.
    With a `teacher`, the model is handed that player's move as its reply, to be trained on.
    """

    def __init__(
        self,
        name: str,
        rules: Rules,
        chat_model: ChatModel,
        style: Style,
        order_key: chance.Key,
        sample_key: chance.Key,
        teacher: Player | None = None,
    ) -> None:
        self._teacher = teacher
        self._prompter = prompter_for(style, rules)
        self._order_key, self._sample_key = order_key, sample_key
        self._model = SeatModel(chat_model)
        self.agent = ReActAgent(
            name, self._prompter.system, self._model, PlainFormatter(), memory=InMemoryMemory(), max_iters=1
        )
        self.agent.set_console_output_enabled(False)
        self._chat: list[Message] = []
        self._taken_over: list[Msg] = []
        self._seen = 0
        self._calls = 0

    def take_over(self, chat: ChatSoFar) -> None:
        """The next turn continues this chat."""
        self._chat = list(chat.messages)
        self._taken_over = [Msg(each["role"], each["content"], each["role"]) for each in chat.messages[1:]]
        self._seen = len(chat.view.events)
        self._calls = len(chat.messages) // 2

    async def act(self, view: View) -> Reply:
        if self._taken_over:
            await self.agent.memory.add(self._taken_over)
            self._taken_over = []
        shown, back = self._prompter.as_shown(view, self._order_key)
        labels = back.names(shown.players) if back else ()
        if self._teacher:
            return await self._copy(await self._teacher.act(view), view, shown, back, labels)
        reply = await self._reply(shown, labels)
        if back is None:
            return reply
        action = reply.action and back.action(reply.action)
        if action and self._prompter.style.speech_tokens:
            action = action._replace(text=action.text[: view.rules.speech_limit])  # Names are longer than labels.
        return Reply(action, reply.mistake and back.text(reply.mistake), reply.call)

    async def _copy(
        self, taught: Reply, view: View, shown: View, back: Renaming | None, labels: tuple[str, ...]
    ) -> Reply:
        """The teacher's move is played. It is copied only if it is among the turn's options."""
        move = taught.action
        if move is None or (move._replace(text="") if view.open_ended else move) not in view.legal_actions:
            return Reply(move, taught.mistake)
        is_quoted = view.open_ended and self._prompter.asks_for_quotes(view.turn)
        wording = self._prompter.wording(back.inverse().action(move) if back else move, shown, is_quoted)
        if self._prompter.style.answer == "choice":
            return Reply(move, call=(await self._reply(shown, labels, wording)).call)
        # A teacher that calls the players by other names has reasoned about those.
        theirs = taught.call.completion.text if taught.call and taught.call.labels == labels else ""
        reply = await self._reply(shown, labels, f"{ANSWER_LABEL} {wording}", theirs.rpartition(ANSWER_LABEL)[0])
        return Reply(move, call=reply.call)

    async def _reply(self, view: View, labels: tuple[str, ...], forced: str = "", reasoning: str = "") -> Reply:
        answers = self._prompter.answers(view)
        if not view.open_ended and len(answers) == 1:
            return Reply(view.legal_actions[0])
        style = self._prompter.style.answer
        listed = () if view.open_ended else tuple(answers)
        constrained = style == "choice" and bool(listed)
        self._model.query = query = Query(
            messages=(),
            seed=chance.number(*self._sample_key, self._calls),
            choices=listed if constrained else None,
            forced_reply=forced,
            forced_reasoning=reasoning,
            endings=() if constrained else listed,
            is_held=style == "reasoned" and bool(listed),
            speech_tokens=self._prompter.style.speech_tokens if view.open_ended else None,
            wants_chances=view.turn.ask in (Ask.VOTE, Ask.RUNOFF),
        )
        completion = await self._ask(view)
        self._calls += 1
        self._seen = len(view.events)
        targets = _real_targets(answers.values(), view, labels) if completion.choice_ids else ()
        call = self._record(completion, labels, targets)
        if query.speech_tokens:
            return Reply(said_as_it_is(_sentence(completion), view), call=call)
        if query.is_held and completion.tokens and completion.choice_ids:
            chosen = completion.choice_ids.index(tuple(completion.tokens.reply[completion.choice_start :]))
            return Reply(answers[listed[chosen]], call=call)
        # Some templates open the think block themselves, so the reply starts inside it.
        opened = "<think>" if completion.rendered.rstrip().endswith("<think>") and not constrained else ""
        needs_label = style != "choice" and not completion.reasoning
        try:
            needs_quotes = self._prompter.asks_for_quotes(view.turn)
            action = read(opened + completion.text, completion.cut_off, view, answers, needs_label, needs_quotes)
            return Reply(action, call=call)
        except Unreadable as mistake:
            return Reply(None, str(mistake), call)

    async def _ask(self, view: View) -> Completion:
        """When the chat outgrows the context, a recap with less of the chatter replaces it."""
        tries = list(chatter_to_drop(view))
        if self._calls > 0 and self._prompter.style.prompt == "chat":
            with suppress(TooLong):
                return await self._send(self._prompter.update(view, self._seen, self._order_key))
            # A recap of everything would soon be too long again.
            tries = tries[1:] or tries
        for dropped in tries:
            await self.agent.memory.clear()
            self._model.completion = None
            with suppress(TooLong):
                return await self._send(self._prompter.recap(view, self._order_key, dropped))
        raise BadInput(
            "The rules and one seat's clues do not fit in the model's context with room for a reply. "
            "Raise context_tokens or local.cache_mb, or lower max_reply_tokens."
        )

    async def _send(self, text: str) -> Completion:
        await self.agent(Msg("moderator", text, "user"))
        # AgentScope turns a cancellation into a reply. Without this, a cancelled game would play on.
        task = asyncio.current_task()
        if self._model.completion is None or (task and task.cancelling()):
            raise asyncio.CancelledError
        return self._model.completion

    def _record(self, completion: Completion, labels: tuple[str, ...], targets: tuple[str | None, ...]) -> Call:
        messages = self._model.messages
        pairs = enumerate(zip(self._chat, messages[:-1], strict=False))
        kept = next((at for at, (old, new) in pairs if old != new), min(len(self._chat), len(messages) - 1))
        self._chat = [*messages, {"role": "assistant", "content": completion.text}]
        return Call(kept, tuple(messages[kept:]), completion, labels, targets)


def _sentence(completion: Completion) -> str:
    """A short speech as the table hears it. One that ran out of tokens trails off after its last whole word."""
    text = _QUOTATION_MARKS.sub("", completion.text).strip()
    if not (completion.cut_off and text):
        return text
    last_word_may_be_cut = text[-1].isalnum() and not completion.text[-1].isspace()
    if last_word_may_be_cut:
        text = text.rsplit(maxsplit=1)[0]
    return text.rstrip(" .,;:\N{REPLACEMENT CHARACTER}") + "…"


def _real_targets(actions: Iterable[Action], view: View, labels: tuple[str, ...]) -> tuple[str | None, ...]:
    real_names = dict(zip(view.players, labels or view.players, strict=True))
    return tuple(real_names.get(action.target or "") for action in actions)


class PlainFormatter(FormatterBase):
    async def format(self, msgs: list[Msg], **_: Any) -> list[Message]:
        return [{"role": msg.role, "content": msg.get_text_content() or ""} for msg in msgs]


class SeatModel(ChatModelBase):
    """One per seat. A ReActAgent passes on only its messages, so the rest of a query waits here."""

    def __init__(self, chat_model: ChatModel) -> None:
        super().__init__(model_name="seat", stream=False)
        self.chat_model = chat_model
        self.query = Query(messages=(), seed=0)
        self.messages: list[Message] = []
        self.completion: Completion | None = None

    async def __call__(self, messages: list[Message], **_: Any) -> ChatResponse:
        completion = await self.chat_model.complete(replace(self.query, messages=messages, previous=self.completion))
        self.messages, self.completion = messages, completion
        return ChatResponse(content=[TextBlock(type="text", text=completion.text)])
