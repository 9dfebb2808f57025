"""Replies get the tokens that the chat template itself would give them."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.teacher_forcing import TeacherForcing
from mafia_workflow.engines.template import ChatTemplate
from tests.tiny import CHAT, THINKING

TURNS = "{% for m in messages %}{% if m.role == 'assistant' %}REPLY</s>{% else %}[I] {{ m.content }} [/I]{% endif %}{% endfor %}"  # noqa: E501
TEMPLATES = {
    "after a new line": CHAT.replace("<|im_end|>", "</s>"),
    "after a space": TURNS.replace("REPLY", " {{ m.content }}"),
    "after a space in the prompt": TURNS.replace("REPLY", " {{ m.content }}") + "{{ ' ' if add_generation_prompt }}",
}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def sentencepiece(template):
    merges = [("B", "o"), ("Bo", "b"), ("▁", "Bob")]
    pieces = ["<unk>", "▁", "\n", *map(chr, range(33, 127)), *map("".join, merges)]
    core = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, merges, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    core.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.Fuse(), decoders.Strip(" ", 1, 0)])
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template, eos_token="</s>")


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_sentencepiece_chat_of_two_choices_has_the_tokens_of_its_whole_text(name):
    tokenizer = sentencepiece(TEMPLATES[name])
    student = TeacherForcing(ChatTemplate(tokenizer, 1000, None), 100)
    chat, previous = [], None
    for question in ("Who?", "Again?"):
        chat.append(user(question))
        previous = student.force(Query(chat.copy(), 0, ("Bob", "Al"), previous, forced_reply="Bob"))
        chat.append(assistant(previous.text))
    whole = tokenizer.apply_chat_template(chat, tokenize=False).rstrip()
    assert previous.text == "Bob"
    assert previous.tokens.prompt + previous.tokens.reply == tokenizer.encode(whole, add_special_tokens=False)


@pytest.mark.parametrize(
    ("template", "thinking", "reply", "taught"),
    [
        (THINKING, True, "<think>\nHm.\n</think>\n\nBob", "Hm.\n</think>\n\nBob"),
        (THINKING, True, "Bob", "</think>\n\nBob"),
        (THINKING, False, "<think>\nHm.\n</think>\n\nBob", "Bob"),
        (CHAT, None, "Hm.\n</think>\n\nBob", "<think>\nHm.\n</think>\n\nBob"),
        (CHAT, None, "<think>Hm.</think>Bob", "<think>Hm.</think>Bob"),
    ],
)
def test_a_taught_turn_has_one_think_block(tiny, template, thinking, reply, taught):
    tokenizer = AutoTokenizer.from_pretrained(tiny(template=template))
    student = TeacherForcing(ChatTemplate(tokenizer, 1000, thinking), 100)
    assert student.force(Query([user("Who?")], 0, forced_reply=reply)).text == taught
