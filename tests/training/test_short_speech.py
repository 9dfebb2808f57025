"""Free speech with no format, and an entropy bonus that leaves it alone."""

import asyncio

import pytest
import torch

from mafia_workflow import BadInput, load_config
from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.interface import Tokens
from mafia_workflow.engines.pretrained import chat_template
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.rules import Ruling
from tests.training.lab import Lab, samples

SHORT = ["rules.speech=free", "workflow_args.speech_tokens=3", "rules.max_days=1"]


@pytest.mark.parametrize("table", ["preset=mini", "preset=werewolf7", "preset=mafia6 rules.discussion=open_floor"])
def test_a_speech_keeps_to_its_tokens_and_is_never_illegal(tiny, table):
    episodes = Lab(tiny(), *SHORT, *f"workflow_args.{table}".split()).episodes()
    decisions = [decision for episode in episodes for decision in episode.decisions]
    speeches = [decision for decision in decisions if decision.action.text]
    assert all(decision.ruling is Ruling.ACCEPTED for decision in decisions)
    assert any(speech.call.completion.cut_off for speech in speeches)
    for speech in speeches:
        assert speech.call.completion.reply_tokens <= 3
        assert speech.action.text.endswith("…") or not speech.call.completion.cut_off
    assert all(decision.call.completion.tokens.allowed for decision in decisions if decision.ask == "vote")


def test_short_speech_is_refused_where_the_prompt_asks_for_a_format():
    with pytest.raises(BadInput, match="speech_tokens needs answer: choice"):
        load_config(None, ["workflow_args.speech_tokens=3"])


def test_the_bonus_on_choices_is_the_usual_bonus_on_those_tokens_alone(tiny):
    bonus = [*SHORT, "algorithm.entropy_coefficient=1", "algorithm.policy_coefficient=0"]
    on_choices, on_all = Lab(tiny(), *bonus, "algorithm.entropy_on=choices"), Lab(tiny(), *bonus)
    whole = samples(on_all.episodes())
    choices = [sample for sample in whole if sample.targets[0].allowed]
    share = sum(len(each.targets) for each in choices) / sum(len(each.targets) for each in whole)
    assert 0 < share < 1
    torch.testing.assert_close(on_choices.gradient(whole), share * on_all.gradient(choices))


class Reciting:
    """An engine that goes on with one text, wherever a request has got to."""

    def __init__(self, text, template):
        self._tokens, self._start = template.tokenizer.encode(text, add_special_tokens=False), None

    async def generate(self, request):
        self._start = self._start or len(request.prompt)
        rest = self._tokens[len(request.prompt) - self._start :]
        end = next(at for at, token in enumerate(rest, 1) if token in request.stop_ids)
        return Tokens(request.prompt, rest[:end], [-1.0] * end)


@pytest.mark.parametrize("sentence", ["1. Bob lied.", "I'm 99.9% sure.", "Ask Mr. Bob!", "I suspect P2.", "So do I."])
def test_a_sentence_does_not_end_at_a_number_or_a_title(tiny, sentence):
    sampling = Sampling(max_reply_tokens=60)
    template = chat_template(tiny(), sampling, 4096)
    model = TemplatedModel(Reciting(f"{sentence} And more.", template), template, sampling)
    said = asyncio.run(model.complete(Query([{"role": "user", "content": "Speak."}], 0, speech_tokens=60)))
    assert (said.text, said.cut_off, len(said.tokens.logprobs)) == (sentence, False, len(said.tokens.reply))
