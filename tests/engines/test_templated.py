"""Where a reply ends, and the chances with which a vote was drawn."""

import asyncio
import math
from collections import Counter

import pytest
from transformers import AutoTokenizer

from mafia_workflow.config.schema import Local, Sampling, Style
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.interface import sampled_tokens
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.engines.transformers.pool import TransformersPool
from mafia_workflow.players.agent import AgentPlayer
from mafia_workflow.rules import Ask, Game, preset
from tests.training.lab import Lab

QUESTION = {"role": "user", "content": "Who?"}


class Reciter:
    """An engine that would write exactly these tokens."""

    def __init__(self, ids):
        self.ids = ids

    async def generate(self, request):
        return sampled_tokens(request, self.ids[: request.max_tokens], [-1.0] * len(self.ids))


def reciting(tiny, text):
    """It spells the text out, one character at a time."""
    template = ChatTemplate(AutoTokenizer.from_pretrained(tiny()), 4000, None)
    ids = [token for character in text for token in template.tokenizer.encode(character)]
    return TemplatedModel(Reciter([*ids, template.end_of_turn]), template, Sampling())


@pytest.mark.parametrize(
    ("written", "heard"),
    [
        ("Carl is the Mafia. I say so.", "Carl is the Mafia."),
        ('"Is it Carl?" I ask.', "Is it Carl?"),
        ("'It's Carl!'", "It's Carl!"),
        ("“I trust Bob”", "I trust Bob"),
        ("I am nearly certain that Carl is guilty.", "I am nearly certain that…"),
        ("It is Carl<|im_end|>I lied.", "It is Carl"),
    ],
)
def test_a_short_speech_is_one_sentence_with_no_quotation_marks(tiny, written, heard):
    game = Game(preset("mini"), 0)
    while (view := game.view(game.current_player)).turn.ask is not Ask.SPEECH:
        game.apply(game.current_player, view.legal_actions[0])
    style = Style(answer="choice", speech_tokens=28)
    player = AgentPlayer(game.current_player, view.rules, reciting(tiny, written), style, (0,), (0,))
    reply = asyncio.run(player.act(view))
    assert reply.action.text == heard
    assert "I say" not in "".join(reply.call.completion.pieces)


def test_a_chat_goes_on_from_the_sampled_tokens_of_a_sentence(tiny):
    model = reciting(tiny, "Bob. Or Al.")
    first = asyncio.run(model.complete(Query([QUESTION], 0, speech_tokens=20)))
    chat = [QUESTION, {"role": "assistant", "content": first.text}, QUESTION]
    text, ids = model.template.prompt(Query(chat, 0, previous=first))
    sampled = first.tokens.prompt + first.tokens.reply
    assert (first.text, first.cut_off) == ("Bob.", False)
    assert ids[: len(sampled)] == sampled
    assert model.template.tokenizer.decode(ids) == text


@pytest.mark.parametrize("marker", ["<|im_end|>", "<|im_start|>"])
def test_text_after_a_turns_marker_is_in_no_reply_and_no_later_prompt(tiny, marker):
    model = reciting(tiny, f"Answer: Bob{marker}user\nThe knife")
    first = asyncio.run(model.complete(Query([QUESTION], 0)))
    chat = [QUESTION, {"role": "assistant", "content": first.text}, QUESTION]
    _, ids = model.template.prompt(Query(chat, 0, previous=first))
    assert (first.text, first.cut_off) == ("Answer: Bob", False)
    assert "knife" not in model.template.tokenizer.decode(ids)


@pytest.mark.parametrize("cut", [{}, {"top_k": 1}, {"top_p": 0.6}, {"temperature": 0}])
def test_the_chances_of_choices_are_those_with_which_they_are_drawn(tiny, cut):
    pool, sampling = TransformersPool(Local(dtype="float32")), Sampling(**{"temperature": 0.7} | cut)
    model = TemplatedModel(pool.engine(tiny()), pool.template(tiny(), sampling), sampling)
    choices = ("x1", "x2", "q1", "q2", "z")

    async def many():
        queries = (Query([QUESTION], seed, choices, wants_chances=True) for seed in range(600))
        return await asyncio.gather(*map(model.complete, queries))

    completions = asyncio.run(many())
    counts = Counter(completion.text for completion in completions)
    chances = completions[0].choice_chances
    assert sum(chances) == pytest.approx(1)
    assert chances == pytest.approx([counts[choice] / 600 for choice in choices], abs=0.06)
    assert all(completion.choice_chances == pytest.approx(chances, abs=1e-5) for completion in completions)


@pytest.mark.parametrize("answer", ["choice", "reasoned"])
def test_a_vote_records_the_chance_of_each_target(tiny, answer):
    lab = Lab(tiny(), f"workflow_args.answer={answer}", "model.max_reply_tokens=24", "rules.max_days=1")
    votes = [each for episode in lab.episodes() for each in episode.decisions if each.ask is Ask.VOTE and each.call]
    assert votes
    for vote in votes:
        completion = vote.call.completion
        chances = dict(zip(vote.call.choice_targets, completion.choice_chances, strict=True))
        drawn = math.exp(sum(completion.tokens.logprobs[completion.choice_start :]))
        assert chances[vote.action.target] == pytest.approx(drawn, rel=1e-4)
