"""A backend that runs no model. It gives each dictated reply as the tokens that the model would have sampled."""

from mafia_workflow.models.backend import Completion, Query, Tokens
from mafia_workflow.models.template import ChatTemplate


class Dictation:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template

    async def complete(self, query: Query) -> Completion:
        template = self._template
        rendered, prompt = template.prompt(query)
        closing = "</think>\n\n" if rendered.rstrip().endswith("<think>") and not query.choices else ""
        reply, allowed = template.reply_ids(closing + query.dictated), None
        if query.choices:
            allowed, trie = [], template.trie(query.choices)
            for token in reply:
                allowed.append(tuple(sorted(trie)))
                trie = trie[token]
        return template.completion(rendered, Tokens(prompt, reply, [0.0] * len(reply), allowed))
