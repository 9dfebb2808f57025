"""One line of a chat file, in OpenAI's layout or ShareGPT's."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from mafia_workflow.engines.chat import Message
from mafia_workflow.errors import BadInput
from mafia_workflow.rules import Ruling
from mafia_workflow.workflow.traces.chats import CHAT_VERSION

_OTHER_NAMES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_NO_TOOLS = "a seat has no tools, so a chat with tool calls cannot be copied"


class Chat(NamedTuple):
    messages: list[Message]
    # The places of the assistant's turns that are to be copied.
    copied: list[int]
    # Of the game that it is from, where the row says so, as those of `mafia export games` do.
    seed: int | None
    phase: Any


def _role(name: Any) -> Any:
    if name in ("tool", "function", "function_call", "observation"):
        raise ValueError(_NO_TOOLS)
    return _OTHER_NAMES.get(name.lower(), name.lower()) if isinstance(name, str) else name


def _text(content: Any) -> Any:
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise ValueError("only parts of text can be copied")
    return "".join(part["text"] for part in content)


def _no_calls(calls: Any) -> None:
    if calls:
        raise ValueError(_NO_TOOLS)


_Text = Annotated[str, BeforeValidator(_text)]
_NoCalls = Annotated[None, BeforeValidator(_no_calls)]


class _Turn(BaseModel):
    tool_calls: _NoCalls = None
    function_call: _NoCalls = None
    role: Annotated[Literal["system", "user", "assistant"], BeforeValidator(_role)] = Field(
        validation_alias=AliasChoices("role", "from")
    )
    content: _Text = Field(validation_alias=AliasChoices("content", "value"))
    # 0 or 1. Each trainer has its own name for it.
    weight: bool | None = Field(default=None, validation_alias=AliasChoices("weight", "train", "training", "loss"))
    reasoning: str | None = Field(
        default=None, validation_alias=AliasChoices("reasoning_content", "reasoning", "thinking")
    )

    def message(self) -> Message:
        thought = f"<think>\n{self.reasoning}\n</think>\n\n" if self.reasoning else ""
        return {"role": self.role, "content": thought + self.content}


class _Row(BaseModel):
    messages: list[_Turn] = Field(validation_alias=AliasChoices("messages", "conversations", "conversation"))
    system: _Text | None = None
    version: int = CHAT_VERSION
    # Another tool's file may mean something else by these three.
    seed: Any = None
    phase: Any = None
    turns: Any = None

    def rejected(self) -> set[int]:
        """Which of the assistant's replies the game rejected, counted from 0."""
        turns = self.turns if isinstance(self.turns, list) else []
        rulings = [turn.get("ruling") if isinstance(turn, dict) else None for turn in turns]
        return {number for number, ruling in enumerate(rulings) if ruling in (Ruling.WARNED, Ruling.FORFEITED)}


def parse_chat(line: bytes) -> Chat:
    try:
        row = _Row.model_validate_json(line)
    except ValidationError as error:
        detail = error.errors()[0]
        cause = detail["msg"].removeprefix("Value error, ")
        problem = ": ".join(filter(None, [".".join(map(str, detail["loc"])), cause]))
        raise BadInput(f'expected a chat such as {{"messages": [...]}}. {problem}.') from None
    if row.version > CHAT_VERSION:
        raise BadInput(f"chat format {row.version} is newer than this release reads.")
    turns = row.messages
    systems = [turn.content for turn in turns if turn.role == "system"]
    if row.system and not systems:
        turns = [_Turn(role="system", content=row.system), *turns]
    elif row.system and row.system not in systems:
        raise BadInput("its `system` differs from its system message. Keep one of them.")
    roles = [turn.role for turn in turns]
    if "assistant" not in roles or "user" not in roles[: roles.index("assistant")]:
        raise BadInput("a chat needs a user's message, and then an assistant's to copy.")
    replies = [place for place, turn in enumerate(turns) if turn.role == "assistant"]
    rejected = row.rejected()
    copied = []
    for number, place in enumerate(replies):
        weight = turns[place].weight
        if weight or (weight is None and number not in rejected):
            copied.append(place)
    seed = row.seed if type(row.seed) is int else None
    return Chat([turn.message() for turn in turns], copied, seed, row.phase)
