"""A chat model made of a chat template and an engine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.chat import Completion, Message, Query
from mafia_workflow.engines.interface import Engine, SamplingRequest, Tokens, Trie
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.rules import chance

# The most that we write between a reply's reasoning and its answer.
_LABEL_TOKENS = 12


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
            min(self.sampling.max_reply_tokens, query.speech_tokens or self.sampling.max_reply_tokens),
            template.stop_ids,
            self.adapter,
            trie=template.trie(query.choices) if query.choices else None,
            resent_tokens=_resent_tokens(prompt, query.previous),
            top_p=self.sampling.top_p,
            top_k=self.sampling.top_k,
        )
        if query.is_held:
            return await self._reason_then_choose(rendered, request, _spaced(query.endings))
        tokens = await self.engine.generate(request)
        completion = template.completion(rendered, tokens, query.choices or ())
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
        by_reply = await self._weigh_on(prompt, (), template.trie(options))
        return [by_reply[ids] for ids in template.choice_ids(options)]

    async def _weigh_on(self, prompt: list[int], begun: tuple[int, ...], trie: Trie) -> dict[tuple[int, ...], float]:
        if not trie:
            return {begun: 0.0}
        logprobs = [0.0]
        if len(trie) > 1:
            fork: Trie = {token: {} for token in trie}
            request = SamplingRequest([*prompt, *begun], 0, 1.0, 1, frozenset(), self.adapter, fork)
            logprobs = (await self.engine.generate(request)).forks[0]
        weights: dict[tuple[int, ...], float] = {}
        for token, logprob in zip(sorted(trie), logprobs, strict=True):
            after = await self._weigh_on(prompt, (*begun, token), trie[token])
            weights |= {reply: logprob + rest for reply, rest in after.items()}
        return weights

    async def _reason_then_choose(
        self, rendered: str, request: SamplingRequest, endings: tuple[str, ...]
    ) -> Completion:
        """The reply is free up to its own `Answer:`. If it writes none, we do."""
        template = self.template
        choice_ids = template.choice_ids(endings)
        room = request.max_tokens - _LABEL_TOKENS - max(map(len, choice_ids))
        free = await self.engine.generate(replace(request, max_tokens=max(1, room)))
        start = template.answer_start(rendered, free.reply)
        reasoning = free.reply[:start] if start else [token for token in free.reply if token not in request.stop_ids]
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
        return replace(
            template.completion(rendered, tokens),
            chances=tuple((option.lstrip(), chance) for option, chance in chances),
            choice_ids=choice_ids,
            choice_start=len(begun),
        )


def _spaced(answers: tuple[str, ...]) -> tuple[str, ...]:
    """As they are written after `Answer:`."""
    return tuple(f" {answer}" for answer in answers)


def _resent_tokens(prompt: list[int], previous: Completion | None) -> int:
    earlier = previous.tokens.prompt if previous and previous.tokens else []
    return len(earlier) if prompt[: len(earlier)] == earlier else 0
