import asyncio
import math
from collections import Counter

import pytest
import torch
from mafia_workflow.engines.transformers.network import Network
from mafia_workflow.engines.transformers.sampler import LocalBackend, Sampler
from transformers import AutoModelForCausalLM

from mafia_workflow.config.schema import Local, Sampling
from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.chat import Query, TooLong
from mafia_workflow.errors import BadInput
from mafia_workflow.workflow.episode import together
from tests.support import run_python

RULES = {"role": "system", "content": "Town wins when no Mafia is left. " * 8}


def backend_on(path, sampling=None, **local):
    sampler = Sampler(Network(path, Local(**{"cache_mb": 8, "device": "cpu"} | local)))
    return LocalBackend(sampler, None, sampling or Sampling(max_reply_tokens=6))


def query(text, seed=0, choices=None):
    return Query([RULES, {"role": "user", "content": text}], seed, choices)


def complete(backend, queries):
    return idle_loop.run(together(map(backend.complete, queries)))


def plain_logprobs(model, tokens):
    with torch.no_grad():
        logits = model(torch.tensor([tokens.prompt + tokens.reply])).logits[0, len(tokens.prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(tokens.reply)), tokens.reply].tolist()


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "qwen3_moe", "gpt2"])
def test_cached_log_probabilities_equal_those_of_plain_transformers(tiny, architecture):
    backend = backend_on(tiny(architecture), pass_tokens=100)
    plain = AutoModelForCausalLM.from_pretrained(tiny(architecture))
    queries = [query(f"You are seat {n % 5}. " + "I suspect Bob. " * (7 * n), n) for n in range(8)]
    for completion in complete(backend, queries):
        assert completion.tokens.logprobs == pytest.approx(plain_logprobs(plain, completion.tokens), abs=1e-4)


def test_a_full_cache_evicts_and_changes_no_reply(tiny):
    queries = [query(f"{n} " + "I trust Carl. " * 90, n) for n in range(12)]
    small, large = backend_on(tiny(), cache_mb=1), backend_on(tiny())
    assert [c.tokens.reply for c in complete(small, queries)] == [c.tokens.reply for c in complete(large, queries)]
    assert large.sampler.scorer.work.trunk_tokens > small.sampler.scorer.capacity


def test_no_seat_attends_to_anothers_private_tokens(tiny):
    def beside(secret):
        return complete(backend_on(tiny()), [query("You are Bob."), query(f"You are {secret}.", 1)])[0].tokens

    assert beside("Mafia").logprobs == pytest.approx(beside("the Detective").logprobs, abs=1e-6)


def test_identical_requests_share_their_passes_and_are_sampled_independently(tiny):
    backend = backend_on(tiny())
    choices = ("Alice", "Bob", "I suspect Bob", "I trust Bob")
    completions = complete(backend, [query("Vote.", seed, choices) for seed in range(2000)])
    chances = {c.text: math.exp(sum(c.tokens.logprobs)) for c in completions}
    assert set(chances) == set(choices)
    assert sum(chances.values()) == pytest.approx(1)
    for text, count in Counter(c.text for c in completions).items():
        assert count / 2000 == pytest.approx(chances[text], abs=0.04)
    assert backend.sampler.scorer.work.trunk_tokens <= completions[0].prompt_tokens + 2


def test_a_chat_continues_on_the_sampled_ids_even_where_the_text_would_tokenise_otherwise(tiny):
    backend = backend_on(tiny(), Sampling(max_reply_tokens=30))
    (first,) = complete(backend, [query("Speak.")])
    chat = [
        *query("Speak.").messages,
        {"role": "assistant", "content": first.text},
        {"role": "user", "content": "Go."},
    ]
    continued, fresh = complete(backend, [Query(chat, 1, previous=first), Query(chat, 1)])
    so_far = first.tokens.prompt + first.tokens.reply
    assert continued.tokens.prompt[: len(so_far)] == so_far != fresh.tokens.prompt[: len(so_far)]
    assert backend.template.tokenizer.decode(continued.tokens.prompt) == fresh.rendered


def test_a_prompt_that_leaves_no_room_is_refused(tiny):
    with pytest.raises(TooLong):
        complete(backend_on(tiny(), Sampling(context_tokens=64, max_reply_tokens=32)), [query("Speak.")])


def test_an_ordinary_event_loop_works_too(tiny):
    backend = backend_on(tiny())
    assert asyncio.run(backend.complete(query("Hi"))).text == complete(backend, [query("Hi")])[0].text


def test_a_missing_model_folder_is_one_clear_line(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        backend_on(str(tmp_path / "nothing"))


def test_the_chances_of_a_choice_cover_every_option(tiny):
    choices = ("Alice", "Bob", "I suspect Bob", "I trust Bob")
    completions = complete(backend_on(tiny()), [query("Vote.", seed, choices) for seed in range(100)])
    exact = {c.text: math.exp(sum(c.tokens.logprobs)) for c in completions}
    for completion in completions:
        assert sum(chance for _, chance in completion.chances) == pytest.approx(1, abs=1e-3)
        for way, chance in completion.chances:
            assert chance == pytest.approx(
                sum(p for text, p in exact.items() if text.startswith(way.rstrip("…"))), abs=1e-3
            )


def test_a_model_that_cannot_be_downloaded_is_one_line(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    result = run_python(
        "-c", "from mafia_workflow.cli import main; main()", "play", "--town", "hf:no/such-model", env=offline
    )
    (line,) = result.stderr.strip().splitlines()
    assert (result.returncode, "no/such-model" in line) == (2, True)
