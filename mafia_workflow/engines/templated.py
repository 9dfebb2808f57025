"""A chat model made of a chat template and an engine."""

from dataclasses import dataclass

from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.chat import Completion, Query
from mafia_workflow.engines.interface import Engine, Request
from mafia_workflow.engines.template import ChatTemplate


@dataclass(frozen=True)
class TemplatedModel:
    engine: Engine
    template: ChatTemplate
    sampling: Sampling
    adapter: str | None = None

    async def complete(self, query: Query) -> Completion:
        rendered, prompt = self.template.prompt(query)
        request = Request(
            prompt,
            query.seed,
            self.sampling.temperature,
            self.sampling.max_reply_tokens,
            self.template.stop_ids,
            self.adapter,
            trie=self.template.trie(query.choices) if query.choices else None,
            resent_tokens=_resent_tokens(prompt, query.previous),
        )
        tokens = await self.engine.generate(request)
        return self.template.completion(rendered, tokens, query.choices or ())


def _resent_tokens(prompt: list[int], previous: Completion | None) -> int:
    earlier = previous.tokens.prompt if previous and previous.tokens else []
    return len(earlier) if prompt[: len(earlier)] == earlier else 0
