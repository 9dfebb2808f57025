"""A warm start from a file of chats, as `mafia export games` writes it. Each assistant turn is copied."""

import hashlib
import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mafia_workflow.algorithms.samples import Sample, Source
from mafia_workflow.config import Config
from mafia_workflow.engines.chat import Completion, Message, Query, TooLong
from mafia_workflow.engines.teacher_forcing import TeacherForcing
from mafia_workflow.errors import BadInput
from mafia_workflow.files import read_text
from mafia_workflow.rules import Side, chance
from mafia_workflow.workflow.export import CHAT_VERSION
from mafia_workflow.workflow.sequences import Target
from mafia_workflow.workflow.specs import PlayerSpec

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**30
# For a model whose context_tokens is not set.
_USUAL_CONTEXT = 8192


class _Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Row(BaseModel):
    messages: list[_Message]
    version: int = CHAT_VERSION


@dataclass(frozen=True)
class Chats:
    chats: list[list[Message]]
    digest: str
    per_step: int
    seed: int

    @classmethod
    def read(cls, path: Path, config: Config) -> "Chats":
        text = read_text(path, MAX_FILE_BYTES)
        lines = enumerate(text.split("\n"), 1)
        chats = [_chat(line, f"warm_start.data: {path}, line {number}") for number, line in lines if line.strip()]
        if not chats:
            raise BadInput(f"warm_start.data: {path} holds no chats.")
        per_step = config.algorithm.batch_size * config.algorithm.group_size
        return cls(chats, hashlib.sha256(text.encode()).hexdigest(), per_step, config.seed)

    def samples(self, step: int, policy: PlayerSpec) -> list[Sample]:
        """Each pass over the file takes it in a new order."""
        from mafia_workflow.engines.pretrained import chat_template

        sampling = policy.sampling
        template = chat_template(policy.model, sampling, sampling.context_tokens or _USUAL_CONTEXT)
        student = TeacherForcing(template, sampling.max_reply_tokens)
        samples, too_long = [], 0
        for index in range((step - 1) * self.per_step, step * self.per_step):
            epoch, place = divmod(index, len(self.chats))
            try:
                chat = self.chats[_order(len(self.chats), self.seed, epoch)[place]]
                samples += _samples(chat, student, template.prompt_limit + sampling.max_reply_tokens)
            except TooLong:
                too_long += 1
        if not samples:
            raise BadInput(f"warm_start.data: no chat of step {step} fits in model.context_tokens.")
        if too_long:
            log.warning("%d chat(s) of step %d do not fit in model.context_tokens, and are left out.", too_long, step)
        return samples


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return sorted(range(count), key=lambda place: chance.number(seed, "chats", epoch, place))


def _chat(line: str, where: str) -> list[Message]:
    try:
        row = _Row.model_validate_json(line)
    except ValidationError as error:
        detail = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, detail["loc"])), detail["msg"]]))
        raise BadInput(f'{where}: expected a chat such as {{"messages": [...]}}. {problem}.') from None
    if row.version > CHAT_VERSION:
        raise BadInput(f"{where}: chat format {row.version} is newer than this release reads.")
    roles = [message.role for message in row.messages]
    if "assistant" not in roles or "user" not in roles[: roles.index("assistant")]:
        raise BadInput(f"{where}: a chat needs a user's message, and then an assistant's to copy.")
    return [message.model_dump() for message in row.messages]


def _samples(chat: list[Message], student: TeacherForcing, context_tokens: int) -> list[Sample]:
    """A turn joins the sample before it where its prompt continues that one's tokens."""
    samples: list[Sample] = []
    previous: Completion | None = None
    for turn, message in enumerate(chat):
        if message["role"] != "assistant":
            continue
        previous = student.force(Query(chat[:turn], 0, previous=previous, forced_reply=message["content"]))
        assert previous.tokens
        prompt, reply = previous.tokens.prompt, previous.tokens.reply
        if len(prompt) + len(reply) > context_tokens:
            raise TooLong
        targets = [Target(len(prompt) + at, 0.0, None, turn, rejected=False) for at in range(len(reply))]
        if samples and prompt[: len(samples[-1].tokens)] == samples[-1].tokens:
            targets = samples.pop().targets + targets
        samples.append(Sample("", Side.TOWN, prompt + reply, targets, source=Source.TEACHER))
    return samples
