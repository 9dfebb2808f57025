"""Where a model's turn ends, in text from a server that did not stop there."""

import re

# The tokens with which chat templates end a turn or open the next one.
_MARKER = re.compile(
    r"<[|｜](?:im_end|im_start|eo[tms]\w*|end|end_?of_?(?:text|turn|message|sentence)\w*|end▁of▁\w+|turn_end|role_end"
    r"|return|call|stop|start|start_header_id|start_of_\w+|begin_of_text|header_start|user|system|assistant|observation"
    r"|(?:assistant|user)_(?:start|end))[|｜]>"
    r"|<(?:end_of_turn|start_of_turn|(?:seed:)?eos|/s|turn\||\|turn|extra_id_1|SPECIAL_1[12])>"
    r"|\[/?INST\]|\[\|endofturn\|\]|\[e~\[",
    re.IGNORECASE,
)
# gpt-oss ends its reasoning as it ends a turn, and then opens its answer.
_THROUGH_REASONING = re.compile(
    r"\s*(?:<\|channel\|>analysis(?:(?!<\|end\|>).)*<\|end\|>(?:<\|start\|>assistant)?(?=<\|channel\|>))?", re.DOTALL
)


def own_turn(text: str) -> str:
    """A reply up to its first end-of-turn marker. Whatever follows is the model writing other turns."""
    reasoning = _THROUGH_REASONING.match(text)
    marker = _MARKER.search(text, reasoning.end() if reasoning else 0)
    return text[: marker.start()] if marker else text
