"""A chat model that samples nothing. It gives the teacher's reply as the tokens that the student would sample."""

from mafia_workflow.engines.chat import Completion, Query
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.template import ChatTemplate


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
        return self._template.reply_ids(_with_one_think_block(rendered, text))


def _with_one_think_block(rendered: str, reply: str) -> str:
    """The prompt may have opened a block, or closed an empty one. The reply's own must fit that."""
    reasoning, close, answer = reply.partition("</think>")
    prompt = rendered.rstrip()
    if prompt.endswith("<think>"):
        if not close:
            return f"</think>\n\n{reply.removeprefix('<think>')}"
        _, opening, inside = reasoning.partition("<think>")
        return (inside.lstrip("\n") if opening else reasoning) + close + answer
    if not close:
        return reply
    if prompt.endswith("</think>"):
        return answer.lstrip()
    return reply if "<think>" in reasoning else f"<think>\n{reply}"
