"""A chat model that samples nothing. It gives the teacher's reply as the tokens that the student would sample."""

from mafia_workflow.engines.chat import Completion, Query
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.template import ChatTemplate


class TeacherForcing:
    def __init__(self, template: ChatTemplate) -> None:
        self._template = template

    async def complete(self, query: Query) -> Completion:
        template = self._template
        rendered, prompt = template.prompt(query)
        closing = "</think>\n\n" if rendered.rstrip().endswith("<think>") and not query.choices else ""
        reply, allowed = template.reply_ids(closing + query.forced_reply), None
        if query.choices:
            allowed, trie = [], template.trie(query.choices)
            for token in reply:
                allowed.append(tuple(sorted(trie)))
                trie = trie[token]
        return template.completion(rendered, Tokens(prompt, reply, [0.0] * len(reply), allowed))
