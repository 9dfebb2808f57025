"""Chat messages to token ids and back, without tokenising a sampled reply again."""

import math
import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from jinja2 import TemplateError

from mafia_workflow.engines.chat import ANSWER_LABEL, Completion, Query, TooLong
from mafia_workflow.engines.interface import Tokens, Trie

_PROBE = "probe"
_QUESTION = "Which one?"
# Some templates print today's date. With the real one, prompts would change at midnight and on a resume.
_TODAY = datetime(2024, 7, 26)
_LABEL = re.compile(r"(?:Answer|回答)\**[:：]")
# The end of a token's text: a full stop or the like, and what may close around it. An ellipsis is only a pause.
_SENTENCE_END = re.compile(r"""(?:(?<!\.)\.|[!?。！？])["'”’」)*]*\s*$""")
_DATE_CALL = re.compile(r"""strftime_now\(\s*(['"])(?P<format>.*?)\1\s*\)""")


def is_thinking(rendered: str, reply: str) -> bool:
    """Whether a reply so far is inside a think block. Some templates open that themselves."""
    is_opened = rendered.rstrip().endswith("<think>") or "<think>" in reply
    return is_opened and "</think>" not in reply


class ChatTemplate:
    def __init__(self, tokenizer: Any, prompt_limit: int, thinking: bool | None, stop_ids: Iterable[int] = ()) -> None:
        self.tokenizer = tokenizer
        self.prompt_limit = prompt_limit
        self.thinking = thinking
        # The Jinja template that prompts are made with. An export carries it, and so prompts the model as training did.
        self.source = _DATE_CALL.sub(lambda call: repr(_TODAY.strftime(call["format"])), tokenizer.get_chat_template())
        self._takes_system = self._accepts_system()
        self.source = self._with_our_default(self._keeping_empty_thoughts())
        self.end_of_turn = self._end_of_turn()
        self.stop_ids = frozenset({self.end_of_turn, tokenizer.eos_token_id, *stop_ids})
        self._turn_marker = self._turn_markers()
        self._reply_cue, self._reply_lead = self._around_a_reply()
        # Many seats ask the very same thing. What these return is shared, so nobody may change it.
        self._ids = lru_cache(maxsize=2**12)(self._encode)
        self._ids_after = lru_cache(maxsize=2**12)(self._encode_after)
        self._rendered = lru_cache(maxsize=2**10)(self._render)
        self._piece = lru_cache(maxsize=2**14)(lambda token: self._decode([token]))
        self._ways = lru_cache(maxsize=2**10)(self._ways_on)
        self.choice_ids = lru_cache(maxsize=2**8)(lambda choices: [tuple(self.reply_ids(each)) for each in choices])
        self.trie = lru_cache(maxsize=2**8)(self._trie)

    def prompt(self, query: Query) -> tuple[str, list[int]]:
        """The rendered prompt and its ids.

        While the template only appends, the ids continue those of the seat's last call, so that its
        turns merge into one sample. Where it rewrites history, as by dropping old reasoning, they start anew.
        """
        # A choice or a short speech leaves no room to think, so the template must not open a think block.
        turns = tuple([(message["role"], message["content"]) for message in query.messages])
        text = self._rendered(turns, False if query.choices or query.speech_tokens else self.thinking)
        text = text.removesuffix(" ") if self._reply_lead else text
        last = query.previous
        known = last.rendered + self._reply_lead + last.text if last else ""
        if last and last.tokens and text.startswith(known) and not self._ran_on(last.tokens.reply):
            rest = text[len(known) :]
            if self._has_stopped(last.tokens.reply):
                rest = rest.removeprefix(self._decode(last.tokens.reply[-1:]))
            ids = last.tokens.prompt + last.tokens.reply + self._ids_after(self._piece(self.end_of_turn), rest)
        else:
            ids = self._ids(text)
        if len(ids) > self.prompt_limit:
            raise TooLong
        return text, ids

    def completion(self, rendered: str, tokens: Tokens, choices: tuple[str, ...] = ()) -> Completion:
        """A reply's tokens as text. It ends at the first marker of a turn, even one that is spelt out."""
        text, *later_turns = self._turn_marker.split(self._written(tokens.reply), maxsplit=1)
        return Completion(
            text,
            cut_off=not (self._has_stopped(tokens.reply) or later_turns),
            prompt_tokens=len(tokens.prompt),
            reply_tokens=len(tokens.reply),
            tokens=tokens,
            rendered=rendered,
            pieces=tuple(map(self._piece, tokens.reply)),
            chances=self._chances(text, tokens, choices),
            choice_ids=self.choice_ids(choices),
        )

    @cached_property
    def sentence_ends(self) -> frozenset[int]:
        """The tokens that end a sentence."""
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return frozenset(token for token, piece in enumerate(pieces) if _SENTENCE_END.search(piece))

    def _has_stopped(self, reply: Sequence[int]) -> bool:
        return bool(reply) and reply[-1] in self.stop_ids

    def _written(self, reply: Sequence[int]) -> str:
        return self._decode(reply[:-1] if self._has_stopped(reply) else reply).removeprefix(self._reply_lead)

    def own_turn(self, reply: list[int]) -> list[int]:
        """A reply's tokens, without the one that completes a turn's marker or any after it."""
        length = bisect_left(range(1, len(reply) + 1), True, key=lambda end: self._ran_on(reply[:end]))
        return reply[:length]

    def _ran_on(self, reply: Sequence[int]) -> bool:
        """Whether the model wrote on into turns that are not its own."""
        return bool(self._turn_marker.search(self._written(reply)))

    def _chances(self, text: str, tokens: Tokens, choices: tuple[str, ...]) -> tuple[tuple[str, float], ...]:
        chances = []
        for at, logprobs in tokens.forks.items():
            so_far, ways = sum(tokens.logprobs[:at]), self._ways(choices, tuple(tokens.reply[:at]))
            chances += [
                (way, so_far + p) for (token, way), p in zip(ways, logprobs, strict=True) if token != tokens.reply[at]
            ]
        chances += [(text, sum(tokens.logprobs))] if chances else []
        return tuple((way, round(math.exp(logprob), 4)) for way, logprob in chances)

    def _ways_on(self, choices: tuple[str, ...], begun: tuple[int, ...]) -> list[tuple[int, str]]:
        """Each token that can come next, in order, with the option it leads to, or the start that several share."""
        ways: dict[int, list[str]] = {}
        for choice, ids in zip(choices, self.choice_ids(choices), strict=True):
            if ids[: len(begun)] == begun:
                ways.setdefault(ids[len(begun)], []).append(choice)
        shared = {token: os.path.commonprefix(options) for token, options in ways.items()}  # noqa: RUF071 - not paths
        return [(token, shared[token] + "…" * (len(ways[token]) > 1)) for token in sorted(ways)]

    def answer_start(self, rendered: str, reply: Sequence[int]) -> int | None:
        """How many of a reply's tokens end with its first `Answer:` outside a think block."""
        pieces = list(map(self._piece, reply))
        text = "".join(pieces)
        for label in _LABEL.finditer(text):
            if not is_thinking(rendered, text[: label.start()]):
                return 1 + bisect_left(list(accumulate(map(len, pieces))), label.end())
        return None

    def answer_label(self, rendered: str, reply: Sequence[int]) -> list[int]:
        """What leads from these tokens of a reply to its answer."""
        closing = "</think>\n\n" if is_thinking(rendered, self._decode(reply)) else ""
        if reply:
            return self._ids_after(_PROBE, "\n" + closing + ANSWER_LABEL)
        return self.reply_ids(closing + ANSWER_LABEL)[:-1]

    def reply_ids(self, text: str) -> list[int]:
        """As the template's own rendering of that reply is tokenised. An answer after a label brings its own space."""
        lead = "" if text.startswith(" ") else self._reply_lead
        return [*self._ids_after(self._reply_cue, lead + text), self.end_of_turn]

    def _trie(self, choices: tuple[str, ...]) -> Trie:
        root: Trie = {}
        for ids in self.choice_ids(choices):
            node = root
            for token in ids:
                node = node.setdefault(token, {})
        return root

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def _encode_after(self, before: str, text: str) -> list[int]:
        """On its own, a text would get the space that SentencePiece puts before a first word."""
        known, whole = self._ids(before), self._encode(before + text)
        return whole[len(known) :] if whole[: len(known)] == known else self._encode(text)

    def _decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False)

    def _render(self, turns: Sequence[tuple[str, str]], thinking: bool | None) -> str:
        messages = [{"role": role, "content": content} for role, content in turns]
        if not self._takes_system and messages[0]["role"] == "system":
            opening = f"{messages[0]['content']}\n\n{messages[1]['content']}"
            messages = [{"role": "user", "content": opening}, *messages[2:]]
        options = {} if thinking is None else {"enable_thinking": thinking}
        return self.tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, chat_template=self.source, **options
        )

    def _keeping_empty_thoughts(self) -> str:
        """The template, changed so that earlier replies keep the empty think block after which they were sampled.

        Qwen3's template switches thinking off with such a block, and drops it from the history. No prompt would then
        continue the last, and each turn would be a sample of its own.
        """
        cue = self._render([("user", _QUESTION)], thinking=False).rpartition(_QUESTION)[2]
        later = self._render([("user", _QUESTION), ("assistant", _PROBE), ("user", "?")], thinking=False)
        header = later.rpartition(_QUESTION)[2].partition(_PROBE)[0]
        block = cue.removeprefix(header)
        if not (header.strip() and cue.startswith(header) and block.strip()) or is_thinking(cue, ""):
            return self.source
        cue, header = repr(cue), repr(header)
        return (
            "{% set whole_chat %}\n" + self.source.removesuffix("\n") + "{%+ endset %}"
            f"{{% if enable_thinking is false or whole_chat.endswith({cue}) %}}"
            f"{{{{ whole_chat.replace({cue}, {header}).replace({header}, {cue}) }}}}"
            "{% else %}{{ whole_chat }}{% endif %}"
        )

    def _with_our_default(self, source: str) -> str:
        """The template, with our `thinking` as its default."""
        if self.thinking is None or "enable_thinking" not in source:
            return source
        return f"{{% set enable_thinking = enable_thinking | default({str(self.thinking).lower()}) %}}\n{source}"

    def _accepts_system(self) -> bool:
        messages = [{"role": "system", "content": _PROBE}, {"role": "user", "content": "?"}]
        try:
            return _PROBE in self.tokenizer.apply_chat_template(messages, tokenize=False)
        except TemplateError:
            return False

    def _around_a_reply(self) -> tuple[str, str]:
        """A prompt that asks for a reply, and the space that the template puts before the reply's first word, if any.

        That space is part of the reply's first token, even where the template writes it into the prompt.
        """
        cue = self._render([("user", "?")], thinking=False).removesuffix(" ")
        messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE}]
        answered = self.tokenizer.apply_chat_template(messages, tokenize=False, chat_template=self.source)
        return cue, " " if answered.startswith(f"{cue} {_PROBE}") else ""

    def _turn_markers(self) -> re.Pattern[str]:
        """Matches the tokens that end a reply, and those with which the template opens the user's next turn."""
        turns = [("user", "?"), ("assistant", _PROBE), ("user", _PROBE)]
        between_turns = self._render(turns, thinking=None).split(_PROBE)[1]
        added = {token for token in self._encode(between_turns) if token in self.tokenizer.added_tokens_decoder}
        markers = {self._decode([token]).strip() for token in (added | self.stop_ids) - {None}}
        # A word is no marker, though a generation config may name one as a stop token.
        return re.compile("|".join(re.escape(marker) for marker in markers if marker.startswith(("<", "["))) or "(?!)")

    def _end_of_turn(self) -> int:
        """The token with which the template closes a reply. It is not always the tokenizer's EOS."""
        messages = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PROBE}]
        tail = self.tokenizer.apply_chat_template(messages, tokenize=False).rpartition(_PROBE)[2]
        added = [token for token in self._encode(tail) if token in self.tokenizer.added_tokens_decoder]
        return added[0] if added else self.tokenizer.eos_token_id
