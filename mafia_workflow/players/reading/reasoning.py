"""A reply's two parts: its private reasoning, and its answer.

The prompts ask for a `Reasoning:` line and then an `Answer:` line. This reads that format and its ordinary variants:
Markdown around the labels, other words for them, think blocks, and a JSON object.
"""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from mafia_workflow.engines.turn_end import own_turn
from mafia_workflow.rules import Ask

NO = re.compile(r"no|nope|false|none|null|nobody|no one|pass|skip|decline|abstain|wait|不|否|跳过|弃权", re.IGNORECASE)

PRIVATE_WORDS = (
    "reason(?:ing)?|rationale|thoughts?|think(?:ing)?|analysis|explanation|strategy|plan|notes?|monologue|scratchpad"
    "|reflection|justification|private|chain of thought|推理|思考|分析|理由|策略|内心|心理"
)
_SPEECH_WORDS = ("answer", "speech", "statement", "message", "say", "回答", "答案", "发言")
_CHOICE_WORDS = ("vote", "target", "choice", "decision", "kill", "check", "protect", "bid", "投票")
# Fields of an object whose value is yes, no or a name.
_SWITCHES: tuple[str, ...] = ("overpower", "heal", "poison", "shoot")
_SPOKEN_ASKS = (Ask.SPEECH, Ask.LAST_WORDS, Ask.FLOOR, Ask.INTERRUPT, Ask.TALK)

# The tags that model families put around their reasoning.
_TAG = rf"(?:\w{{1,20}}[:_])?(?:{PRIVATE_WORDS})"
_THINK_OPEN = re.compile(
    rf"[<◁‹]\s*{_TAG}(?:\s[^<>]{{0,80}})?[>▷›]|\[THINK\]|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis|\A(?-i:analysis(?=[A-Z]))|<\|channel>|<\|START_THINKING\|>|<\|inner_prefix\|>",
    re.IGNORECASE,
)
_THINK_CLOSE = re.compile(
    rf"[<◁‹]\s*/\s*{_TAG}\s*[>▷›]|\[/{_TAG}\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>|assistantfinal"
    r"|<channel\|>|<\|END_THINKING\|>|<\|inner_suffix\|>",
    re.IGNORECASE,
)
_WRAPPERS = re.compile(r"```(?:[A-Za-z]*[ \t]*\n|json)?|<\|(?:(?:START|END)_RESPONSE|\w+_of_(?:solution|box))\|>")


def _label(words: str) -> str:
    """The pattern of a label that opens a line, as in `Answer:`, `**2. Final answer:**`, `## Answer` or `【回答】`."""
    start = r"^[ \t>#*_`]{0,12}(?:(?:step )?(?:\d{1,2}|[a-z一二三])[.):、）][ \t*_]{0,4}|[①-⑨] ?)?"
    name = rf"(?:(?:my|final|public|private|inner|internal|我的|最终)[ _]?){{0,2}}(?:{words})(?: process|过程)?"
    end = r"[*_`]{0,3}(?: ?\([^()\n]{0,40}\))?[*_`]{0,3}(?: ?[:：=](?:\*\*|__)?| [-–—] |[ \t]*\n)"
    return rf"{start}(?:{name}{end}|[【\[]{name}[】\]][:：]?)"


_FLAGS = re.IGNORECASE | re.MULTILINE
_PRIVATE_LABEL = re.compile(rf"{_label(PRIVATE_WORDS)}|(?-i:\b(?:Reasoning|REASONING))[*_]{{0,3}}:", _FLAGS)
_ANSWER_LABEL = re.compile(rf"{_label('answer|回答|答案')}|<answer>", _FLAGS)
_SPEECH_LABEL = re.compile(_label("|".join(_SPEECH_WORDS)), _FLAGS)
_CHOICE_LABEL = re.compile(_label("|".join((*_SPEECH_WORDS, *_CHOICE_WORDS, "action"))), _FLAGS)
# Both parts on one line. Reasoning may talk of "my Answer: line", so the label follows a sentence or leads a quotation.
_OUR_LABEL = r"[ *_]{0,4}(?:Answer|ANSWER|回答)[*_]{0,3}[:：](?:\*\*)?"
_INLINE_LABEL = re.compile(rf"(?<=[.!?。！？]){_OUR_LABEL}|{_OUR_LABEL}(?= ?[\"“]\w)")
_INLINE_CHOICE_LABEL = re.compile(r"\banswer[*_]{0,3}:|\b(?:final|the|my) answer is\b:?|回答[:：]", re.IGNORECASE)


class Answer(NamedTuple):
    text: str
    # Whether a label or a JSON object marks this as the answer.
    is_labelled: bool
    # Whether the reply closed a think block before it, which also tells it from the reasoning.
    follows_thinking: bool = False


def answer_in(reply: str, spoken: bool) -> Answer | None:
    """The part of a reply that is its answer. None if it holds only reasoning, or either part could be private."""
    turn = own_turn(reply)
    text, follows_thinking = _outside_think_blocks(turn)
    has_reasoning = text != turn
    text = _WRAPPERS.sub("", text).strip()
    if labels := _answer_labels(text, spoken):
        ends = [*(label.start() for label in labels[1:]), len(text)]
        sections = [_section(text[label.end() : end]) for label, end in zip(labels, ends, strict=True)]
        # Some models give their move and then a bare label.
        given = [section for section in sections if section.strip("*_` ")]
        if not given and not _PRIVATE_LABEL.search(text):
            return _unlabelled(text[: labels[0].start()].strip(), spoken, follows_thinking=False)
        if spoken and len(set(given)) > 1:
            return None
        last = given[-1] if given else ""
        return _from_object(last, spoken) if last.startswith("{") else Answer(last, is_labelled=True)
    if private := _PRIVATE_LABEL.search(text):
        text, has_reasoning = text[: private.start()].strip(), True
    return None if has_reasoning and not text else _unlabelled(text, spoken, follows_thinking)


def reasoning_and_answer(reply: str, ask: str, players: tuple[str, ...]) -> tuple[str, str]:
    """Split a stored reply into its reasoning, without labels or tags, and its answer."""
    found = answer_in(reply, ask in _SPOKEN_ASKS)
    answer = found.text if found else ""
    reply = own_turn(reply)
    labels = _answer_labels(reply, ask in _SPOKEN_ASKS)
    start = reply.find(answer, labels[-1].end()) if labels else reply.rfind(answer)
    parts = [reply[:start], reply[start + len(answer) :]] if answer and start >= 0 else [reply]
    for mark in (_THINK_OPEN, _THINK_CLOSE, _PRIVATE_LABEL, _ANSWER_LABEL, _INLINE_LABEL):
        parts = [mark.sub("", part).strip() for part in parts]
    return "\n".join(filter(None, parts)), " ".join(answer.split())


def _outside_think_blocks(reply: str) -> tuple[str, bool]:
    """The text outside think blocks, and whether it follows one that holds some thought.

    An unclosed block runs to the end. A close with no opening means that the chat template opened it.
    """
    *thoughts, after = _THINK_CLOSE.split(reply)
    after = _THINK_OPEN.split(after, maxsplit=1)[0]
    if not thoughts or after.strip():
        return after, any(_THINK_OPEN.sub("", thought).strip() for thought in thoughts)
    before, *opened = _THINK_OPEN.split(thoughts[0], maxsplit=1)
    return before if opened else "", False


def _answer_labels(text: str, spoken: bool) -> list[re.Match[str]]:
    """The labels of the first kind that the text has, from the stated one to the least like it."""
    kinds = (_SPEECH_LABEL, _INLINE_LABEL) if spoken else (_CHOICE_LABEL, _INLINE_CHOICE_LABEL)
    for kind in (_ANSWER_LABEL, *kinds):
        if labels := list(kind.finditer(text)):
            return labels
    return []


def _section(text: str) -> str:
    """What follows a label, up to any reasoning. In "Answer: Plan: we vote Bob", the plan is the answer."""
    text = re.sub(r"\A\s*Answer:", "", text.partition("</answer>")[0])
    first_line_end = len(text.partition("\n")[0])
    for private in _PRIVATE_LABEL.finditer(text):
        if private.start() > first_line_end or "reasoning" in private[0].lower():
            return text[: private.start()].strip().rstrip("(（[,")
    return text.strip()


def _unlabelled(text: str, spoken: bool, follows_thinking: bool) -> Answer | None:
    if brace := re.search(r"\{\s*[\"']", text):
        return _from_object(text[brace.start() :], spoken)
    return Answer(text, is_labelled=False, follows_thinking=follows_thinking)


def _from_object(text: str, spoken: bool) -> Answer | None:
    """The answer in a JSON or Python object, as it would have been written in plain text."""
    fields = _fields(_parsed(text[: text.rfind("}") + 1]))
    action = fields.pop("action", "") or fields.pop("potion", "")
    said = next((fields[key] for key in (*_SPEECH_WORDS, "text", "content", "response") if key in fields), None)
    chosen = " or ".join(fields[key] for key in _CHOICE_WORDS if key in fields)
    # Beside an answer, `name` or `player` may be the one who gives it.
    named = chosen or ("" if said else fields.get("name") or fields.get("player", ""))
    switches = {verb: fields[verb] for verb in _SWITCHES if verb in fields}
    if action.lower() in _SWITCHES:
        switches.setdefault(action.lower(), "yes")
    move = " and ".join(
        f"{verb} {named if value.lower() in ('yes', 'true') else value}"
        for verb, value in switches.items()
        if value and not NO.fullmatch(value)
    )
    if spoken and said is not None:
        return Answer(f"{move}: {said}" if move else said, is_labelled=True)
    if switches or NO.fullmatch(action):
        return Answer(move or "pass", is_labelled=True)
    answer = "" if spoken else named or said or action
    return Answer(answer, is_labelled=True) if answer else None


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False, parse_int=str)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return json.loads(json.dumps(ast.literal_eval(text)), parse_int=str)
    return None


def _fields(value: Any) -> dict[str, str]:
    """An object's fields as text, with those of a nested answer or tool call brought to the top."""
    fields = {}
    for key, inner in value.items() if isinstance(value, dict) else ():
        name = re.sub(r"^(final|public)[ _]", "", key.strip().lower())
        if not isinstance(inner, dict):
            fields[name] = ", ".join(map(str, inner)) if isinstance(inner, list) else str(inner).strip()
        elif name in ("answer", "action", "arguments", "parameters", "response"):
            fields |= _fields({key: each for key, each in inner.items() if not isinstance(each, dict)})
    return fields
