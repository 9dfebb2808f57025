"""A chat model that samples nothing. It gives the teacher's reply as the tokens that the student would sample."""

from mafia_workflow.engines.chat import Completion, Query
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.template import ChatTemplate, is_thinking


class TeacherForcing:
    def __init__(self, template: ChatTemplate, max_reply_tokens: int) -> None:
        self._template = template
        self._max_reply_tokens = max_reply_tokens

    async def complete(self, query: Query) -> Completion:
        return self.force(query)

    def force(self, query: Query) -> Completion:
        template = self._template
        rendered, prompt = template.prompt(query)
        if query.choices:
            reply, allowed, trie = template.reply_ids(query.forced_reply), [], template.trie(query.choices)
            for token in reply:
                allowed.append(tuple(sorted(trie)))
                trie = trie[token]
        else:
            reply, allowed = self._reply_ids(rendered, query.forced_reasoning + query.forced_reply), None
            if len(reply) > self._max_reply_tokens:
                reply = self._reply_ids(rendered, query.forced_reply)
        return template.completion(rendered, Tokens(prompt, reply, [0.0] * len(reply), allowed))

    def _reply_ids(self, rendered: str, text: str) -> list[int]:
        return self._template.reply_ids("</think>\n\n" * is_thinking(rendered, text) + text)
