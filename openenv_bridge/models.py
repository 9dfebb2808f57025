"""What travels between a controller and the environment."""

from typing import Self

from openenv.core.env_server import Action, Observation
from pydantic import BaseModel, Field, model_validator
from pydantic_core import PydanticCustomError

from mafia_workflow.rules import Ask, Kind, Outcome, Role, Verb


class MafiaAction(Action):
    """Any entry of `legal_actions`. In free speech, `speak`, `overpower` and `talk` take any `text`.

    In chat mode, it is a model's raw `reply` and nothing else.
    """

    # Not the enum: an unknown verb is an illegal move for the rules to judge, not a malformed message.
    verb: str = Field(default="", description=f"One of: {', '.join(Verb)}.")
    target: str | None = None
    text: str = ""
    bid: int | None = None
    reply: str | None = Field(default=None, description="In chat mode: the model's answer to `messages`.")
    cut_off: bool = Field(default=False, description="Whether the reply ran out of tokens.")

    @model_validator(mode="after")
    def _is_a_move_or_a_reply(self) -> Self:
        has_both = self.verb and self.reply is not None
        has_neither = "verb" not in self.model_fields_set and self.reply is None
        if has_both or has_neither:
            raise PydanticCustomError("move_or_reply", "an action has either a verb or a reply")
        return self


class MafiaEvent(BaseModel):
    """An entry of the game's log. `audience` is None for a public one."""

    kind: Kind
    day: int
    player: str | None = None
    target: str | None = None
    text: str = ""
    role: Role | None = None
    is_mafia: bool | None = None
    players: list[str] = []
    ballots: list[tuple[str, str]] = []
    outcome: Outcome | None = None
    audience: list[str] | None = None


class MafiaObservation(Observation):
    """What `current_player` knows, and for that player's eyes only. The last one is public."""

    current_player: str | None = None
    role: Role | None = None
    ask: Ask | None = None
    credits: int | None = Field(default=None, description="Credits left today, under open_floor.")
    legal_actions: list[MafiaAction] = Field(default_factory=list)
    day: int
    players: list[str]
    alive: list[str]
    events: list[MafiaEvent]
    rules_text: str = Field(description="The rules in force, in words.")
    text: str = Field(description="The events and the question, in words.")
    messages: list[dict[str, str]] = Field(default_factory=list, description="In chat mode: this seat's whole prompt.")
    outcome: Outcome | None = None
    rewards: dict[str, float] = Field(description="0 for everyone until the end. Then +1, -1, or 0 for a draw.")
