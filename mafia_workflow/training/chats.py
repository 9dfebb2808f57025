"""A warm start from a file of chats, such as `mafia export games` writes."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from jinja2 import TemplateError

from mafia_workflow.algorithms.samples import Sample, Source
from mafia_workflow.config import Config
from mafia_workflow.engines.chat import Completion, Query, TooLong
from mafia_workflow.engines.teacher_forcing import TeacherForcing
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.errors import BadInput
from mafia_workflow.files import or_shipped, read_lines
from mafia_workflow.rules import Side, chance
from mafia_workflow.seeds import read_rows
from mafia_workflow.training.chat_rows import Chat, parse_chat
from mafia_workflow.workflow.run_phase import HELD_OUT_PHASES
from mafia_workflow.workflow.traces.sequences import Target, join_or_append

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 2**30


@dataclass(frozen=True)
class Chats:
    path: Path
    # Each with its number. They are kept as bytes, which is a fifth of the size of parsed chats.
    lines: list[tuple[int, bytes]]
    digest: str
    per_step: int
    seed: int
    # Of the games that the chats are from.
    seeds: frozenset[int]
    # The student's, once `fitted_to` has tried every chat on it. Its `prompt_limit` is for a whole chat.
    template: ChatTemplate | None = None

    @classmethod
    def read(cls, path: Path, config: Config) -> "Chats":
        """Read the chats that have a turn to copy, and leave out those of held-out games."""
        rows, _ = read_rows(or_shipped(config.dataset.eval), config.dataset.rules_by_row)
        held_out_seeds = {row.seed for row in rows}
        digest = hashlib.sha256()
        lines = []
        seeds = set()
        held_out = 0
        for number, text in enumerate(read_lines(path, MAX_FILE_BYTES), 1):
            line = text.encode()
            digest.update(line)
            if not text.strip():
                continue
            with _at_line(path, number):
                chat = parse_chat(line)
            if chat.phase in HELD_OUT_PHASES or chat.seed in held_out_seeds:
                held_out += 1
            elif chat.copied:
                lines.append((number, line))
                seeds.add(chat.seed)
        if held_out:
            notice = f"warm_start.data: {held_out} chat(s) of {path} are from held-out games"
            if not lines:
                raise BadInput(f"{notice}, and it has no others to copy. Export games on training seeds.")
            log.warning("%s, and are left out.", notice)
        if not lines:
            raise BadInput(f"warm_start.data: {path} holds no chats with a turn of weight 1 to copy.")
        per_step = config.algorithm.batch_size * config.algorithm.group_size
        known_seeds = frozenset(seed for seed in seeds if seed is not None)
        return cls(path, lines, digest.hexdigest(), per_step, config.seed, known_seeds)

    def fitted_to(self, template: ChatTemplate) -> "Chats":
        """These chats, less those that are too long. A chat that the template refuses is named now, before step 1."""
        fitting, too_long = [], []
        for number, line in self.lines:
            try:
                with _at_line(self.path, number):
                    _samples(parse_chat(line), template)
                fitting.append((number, line))
            except TooLong:
                too_long.append(number)
        limit = f"{template.prompt_limit:,} tokens (model.context_tokens, or what the model and local.cache_mb hold)"
        if not fitting:
            raise BadInput(f"warm_start.data: no chat of {self.path} fits in {limit}.")
        if too_long:
            log.warning(
                "%d chat(s) of %s do not fit in %s, and are left out. The first is on line %d.",
                *(len(too_long), self.path, limit, too_long[0]),
            )
        return replace(self, lines=fitting, template=template)

    def samples(self, step: int) -> list[Sample]:
        """The samples of one step. Each pass over the file takes it in a new order."""
        assert self.template, "A run fits its chats before step 1."
        samples = []
        for index in range((step - 1) * self.per_step, step * self.per_step):
            epoch, place = divmod(index, len(self.lines))
            _, line = self.lines[_order(len(self.lines), self.seed, epoch)[place]]
            samples += _samples(parse_chat(line), self.template)
        return samples


@contextmanager
def _at_line(path: Path, number: int) -> Iterator[None]:
    where = f"warm_start.data: {path}, line {number}"
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    except TemplateError as error:
        raise BadInput(f"{where}: the model's chat template refuses this chat: {error}") from None


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return sorted(range(count), key=lambda place: chance.number(seed, "chats", epoch, place))


def _samples(chat: Chat, template: ChatTemplate) -> list[Sample]:
    student = TeacherForcing(template, template.prompt_limit)
    samples: list[Sample] = []
    previous: Completion | None = None
    for turn in chat.copied:
        query = Query(chat.messages[:turn], 0, previous=previous, forced_reply=chat.messages[turn]["content"])
        previous = student.force(query)
        assert previous.tokens
        prompt, reply = previous.tokens.prompt, previous.tokens.reply
        if len(prompt) + len(reply) > template.prompt_limit:
            raise TooLong
        targets = [Target(len(prompt) + at, 0.0, None, turn, rejected=False) for at in range(len(reply))]
        join_or_append(samples, Sample("", Side.TOWN, prompt + reply, targets, source=Source.TEACHER), prompt)
    return samples
