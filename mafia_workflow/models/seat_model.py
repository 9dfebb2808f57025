"""A backend, dressed as the chat model and formatter that an AgentScope agent takes."""

from typing import Any

from agentscope.formatter import FormatterBase
from agentscope.message import Msg, TextBlock
from agentscope.model import ChatModelBase, ChatResponse

from mafia_workflow.models.backend import Backend, Completion, Message, Query


class PlainFormatter(FormatterBase):
    async def format(self, msgs: list[Msg], **_: Any) -> list[Message]:
        return [{"role": msg.role, "content": msg.get_text_content() or ""} for msg in msgs]


class SeatModel(ChatModelBase):
    """One per seat. A ReActAgent passes on only its messages, so the rest of a query waits here."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(model_name="seat", stream=False)
        self.backend = backend
        self.seed = 0
        self.choices: tuple[str, ...] | None = None
        self.dictated = ""
        self.messages: list[Message] = []
        self.completion: Completion | None = None

    async def __call__(self, messages: list[Message], **_: Any) -> ChatResponse:
        completion = await self.backend.complete(
            Query(messages, self.seed, self.choices, self.completion, self.dictated)
        )
        self.messages, self.completion = messages, completion
        return ChatResponse(content=[TextBlock(type="text", text=completion.text)])
