"""A chat model made of a chat template and an engine."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.chat import Completion, Message, Query
from mafia_workflow.engines.drawing import chances_of_draw
from mafia_workflow.engines.interface import Engine, SamplingRequest, Tokens, Trie
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.errors import RunFailed
from mafia_workflow.rules import chance

# The most that we write between a reply's reasoning and its answer.
_LABEL_TOKENS = 12

# For each start of a reply at which the legal answers part, the log-probability of each token that can come next.
_Forks = Mapping[tuple[int, ...], list[float]]
# A number, a title or an abbreviation, as in "1.", "I'm 99.9% sure" and "Mr. Bob".
_MAY_GO_ON = re.compile(r"(?<![A-Za-z\d])(?:\d+|Mrs?|Ms|Dr|Prof|St|vs|[ei]|e\.g|i\.e)\.$")


@dataclass(frozen=True)
class TemplatedModel:
    engine: Engine
    template: ChatTemplate
    sampling: Sampling
    adapter: str | None = None

    async def complete(self, query: Query) -> Completion:
        template = self.template
        rendered, prompt = template.prompt(query)
        request = SamplingRequest(
            prompt,
            query.seed,
            self.sampling.temperature,
            self.sampling.max_reply_tokens,
            template.stop_ids,
            self.adapter,
            trie=template.trie(query.choices) if query.choices else None,
            resent_tokens=_resent_tokens(prompt, query.previous),
            top_p=self.sampling.top_p,
            top_k=self.sampling.top_k,
        )
        if query.speech_tokens:
            return await self._say_a_sentence(rendered, request, query.speech_tokens)
        if query.is_held:
            return await self._reason_then_choose(rendered, request, query)
        tokens = await self.engine.generate(request)
        completion = template.completion(rendered, tokens, query.choices or ())
        if query.choices and query.wants_chances:
            return replace(completion, choice_chances=await self._choice_chances(request, tokens, query.choices))
        if query.endings and (start := template.answer_start(rendered, tokens.reply)):
            return replace(completion, choice_ids=template.choice_ids(_spaced(query.endings)), choice_start=start)
        return completion

    async def weigh(self, messages: Sequence[Message], options: tuple[str, ...], labelled: bool) -> list[float]:
        """The log-probability of each option, among these alone and at temperature 1. Nothing is sampled.

        With `labelled`, the reply has begun with `Answer:`.
        """
        template = self.template
        rendered, prompt = template.prompt(Query(messages, 0, options))
        if labelled:
            prompt, options = prompt + template.answer_label(rendered, []), _spaced(options)
        request = SamplingRequest(prompt, 0, 1.0, 1, frozenset(), self.adapter)
        forks = await self._forks(request, template.trie(options), known={})
        if forks is None:
            raise RunFailed(f"beliefs: the engine gives no probability for each of {len(options)} answers.")
        paths = (_path(ids, template.trie(options)) for ids in template.choice_ids(options))
        return [sum((forks[begun][way] for begun, way in path), 0.0) for path in paths]

    async def _choice_chances(
        self, request: SamplingRequest, tokens: Tokens, choices: tuple[str, ...]
    ) -> tuple[float, ...]:
        """The chance that each choice had of being drawn, after temperature, `top_k` and `top_p`."""
        trie = self.template.trie(choices)
        passed = {tuple(tokens.reply[:at]): logprobs for at, logprobs in tokens.forks.items()}
        forks = await self._forks(request, trie, known=passed)
        if forks is None:
            return ()
        chances = {begun: chances_of_draw(request, np.array(logprobs)).tolist() for begun, logprobs in forks.items()}
        paths = (_path(ids, trie) for ids in self.template.choice_ids(choices))
        return tuple(math.prod(chances[begun][way] for begun, way in path) for path in paths)

    async def _forks(self, request: SamplingRequest, trie: Trie, known: _Forks) -> _Forks | None:
        """Every fork of the trie. The engine is asked for those not yet known. None if it cannot give one."""
        forks = dict(known)
        waiting: list[tuple[tuple[int, ...], Trie]] = [((), trie)]
        while waiting:
            begun, node = waiting.pop()
            waiting += [((*begun, token), rest) for token, rest in node.items()]
            if len(node) > 1 and begun not in forks:
                ways: Trie = {token: {} for token in node}
                asked = replace(request, prompt=[*request.prompt, *begun], max_tokens=1, trie=ways, resent_tokens=0)
                answer = await self.engine.generate(asked)
                if not answer.forks:
                    return None
                forks[begun] = answer.forks[0]
        return forks

    async def _say_a_sentence(self, rendered: str, request: SamplingRequest, most_tokens: int) -> Completion:
        """Sampling stops at the first token that ends a sentence. It goes on after a full stop that may not."""
        ends = self.template.sentence_ends
        budget = min(request.max_tokens, most_tokens)
        tokens = await self.engine.generate(replace(request, max_tokens=budget, stop_ids=request.stop_ids | ends))
        while True:
            completion = self.template.completion(rendered, tokens)
            is_whole = tokens.reply[-1] in ends and not _MAY_GO_ON.search(completion.text)
            if is_whole or tokens.reply[-1] in request.stop_ids or len(tokens.reply) >= budget:
                return replace(completion, cut_off=completion.cut_off and not is_whole)
            rest = await self.engine.generate(
                replace(
                    request,
                    prompt=request.prompt + tokens.reply,
                    # Draws are keyed by their place in a reply, so the same seed would repeat the first words' luck.
                    seed=chance.number(request.seed, len(tokens.reply)),
                    max_tokens=budget - len(tokens.reply),
                    stop_ids=request.stop_ids | ends,
                    resent_tokens=0,
                )
            )
            tokens = Tokens(request.prompt, tokens.reply + rest.reply, tokens.logprobs + rest.logprobs)

    async def _reason_then_choose(self, rendered: str, request: SamplingRequest, query: Query) -> Completion:
        """The reply is free up to its own `Answer:`. If it writes none, we do."""
        template = self.template
        endings = _spaced(query.endings)
        choice_ids = template.choice_ids(endings)
        room = request.max_tokens - _LABEL_TOKENS - max(map(len, choice_ids))
        free = await self.engine.generate(replace(request, max_tokens=max(1, room)))
        written = template.own_turn(free.reply)
        start = template.answer_start(rendered, written)
        reasoning = written[:start] if start else [token for token in written if token not in request.stop_ids]
        label = [] if start else template.answer_label(rendered, reasoning)
        begun = reasoning + label
        # Draws are keyed by their place in a reply, so on the same seed the answer would repeat the reasoning's luck.
        seed = chance.number(request.seed, "answer")
        held = replace(request, prompt=request.prompt + begun, seed=seed, trie=template.trie(endings), resent_tokens=0)
        answer = await self.engine.generate(held)
        tokens = Tokens(
            request.prompt,
            begun + answer.reply,
            free.logprobs[: len(reasoning)] + [0.0] * len(label) + answer.logprobs,
            [*[None] * len(reasoning), *((token,) for token in label), *(answer.allowed or ())],
        )
        chances = template.completion(rendered, answer, endings).chances
        choice_chances = await self._choice_chances(held, answer, endings) if query.wants_chances else ()
        return replace(
            template.completion(rendered, tokens),
            chances=tuple((option.lstrip(), chance) for option, chance in chances),
            choice_ids=choice_ids,
            choice_start=len(begun),
            choice_chances=choice_chances,
        )


def _path(ids: tuple[int, ...], trie: Trie) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each fork that an answer passes: the tokens before it, and the index of the way that the answer takes."""
    for at, token in enumerate(ids):
        if len(trie) > 1:
            yield ids[:at], sorted(trie).index(token)
        trie = trie[token]


def _spaced(answers: tuple[str, ...]) -> tuple[str, ...]:
    """The answers as they are written after `Answer:`."""
    return tuple(f" {answer}" for answer in answers)


def _resent_tokens(prompt: list[int], previous: Completion | None) -> int:
    earlier = previous.tokens.prompt if previous and previous.tokens else []
    return len(earlier) if prompt[: len(earlier)] == earlier else 0
