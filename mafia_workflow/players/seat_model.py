"""Our chat model, dressed as the model and formatter that an AgentScope agent takes."""

from dataclasses import replace
from typing import Any

from agentscope.formatter import FormatterBase
from agentscope.message import Msg, TextBlock
from agentscope.model import ChatModelBase, ChatResponse

from mafia_workflow.engines.chat import ChatModel, Completion, Message, Query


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
