import asyncio
import math
from collections import Counter
from datetime import date

import pytest
import torch
from transformers import AutoModelForCausalLM, TopKLogitsWarper, TopPLogitsWarper

from mafia_workflow.config.schema import Local, Lora, Sampling
from mafia_workflow.engines import idle_loop
from mafia_workflow.engines.chat import Query, TooLong
from mafia_workflow.engines.templated import TemplatedModel
from mafia_workflow.engines.transformers import tree_forward
from mafia_workflow.engines.transformers.pool import TransformersPool
from mafia_workflow.errors import BadInput
from mafia_workflow.workflow.episode import together
from tests.support import run_python
from tests.tiny import CHAT, build

RULES = {"role": "system", "content": "Town wins when no Mafia is left. " * 8}


def model_on(path, sampling=None, **local):
    pool = TransformersPool(Local(**{"cache_mb": 8, "device": "cpu"} | local))
    sampling = sampling or Sampling(max_reply_tokens=6)
    return TemplatedModel(pool.engine(path), pool.template(path, sampling), sampling)


def query(text, seed=0, choices=None):
    return Query([RULES, {"role": "user", "content": text}], seed, choices)


def complete(model, queries):
    return idle_loop.run(together(map(model.complete, queries)))


def plain_logprobs(model, tokens):
    with torch.no_grad():
        logits = model(torch.tensor([tokens.prompt + tokens.reply])).logits[0, len(tokens.prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(tokens.reply)), tokens.reply].tolist()


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3", "qwen3_moe", "gpt2", "granite", "gemma3_text"])
def test_cached_log_probabilities_equal_those_of_plain_transformers(tiny, architecture):
    model = model_on(tiny(architecture), pass_tokens=100)
    plain = AutoModelForCausalLM.from_pretrained(tiny(architecture))
    queries = [query(f"You are seat {n % 5}. " + "I suspect Bob. " * (7 * n), n) for n in range(8)]
    for completion in complete(model, queries):
        assert completion.tokens.logprobs == pytest.approx(plain_logprobs(plain, completion.tokens), abs=1e-4)


DYNAMIC_ROPE = {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0}


@pytest.mark.parametrize(
    ("architecture", "settings", "obstacle"),
    [
        ("smollm3", {}, None),
        ("smollm3", {"sliding_window": 48, "use_sliding_window": False}, None),
        ("smollm3", {"sliding_window": 48, "use_sliding_window": True}, "sliding window"),
        ("mistral", {"sliding_window": None}, None),
        ("mistral", {"sliding_window": 48}, "sliding window"),
        ("llama", {"rope_parameters": DYNAMIC_ROPE}, "RoPE depends on the length"),
    ],
)
def test_the_fast_path_takes_only_models_that_it_gets_right_on_long_prompts(
    architecture, settings, obstacle, tmp_path, caplog
):
    folder = build(tmp_path, architecture, **settings)
    model, plain = model_on(folder), AutoModelForCausalLM.from_pretrained(folder)
    assert (model.engine.model.tree_forward is None) == bool(obstacle)
    assert obstacle in caplog.text if obstacle else "padded" not in caplog.text
    for completion in complete(model, [query("I suspect Bob. " * (9 * n), n) for n in (1, 2, 3)]):
        assert completion.prompt_tokens > 2 * 48
        assert completion.tokens.logprobs == pytest.approx(plain_logprobs(plain, completion.tokens), abs=1e-4)


@pytest.mark.parametrize("cut", [{"top_k": 3}, {"top_p": 0.05}, {"top_k": 40, "top_p": 0.5}])
def test_top_p_and_top_k_keep_the_tokens_that_transformers_keeps(tiny, cut):
    model = model_on(tiny(), Sampling(max_reply_tokens=1, **cut))
    completions = complete(model, [query("Hi", seed) for seed in range(600)])
    logits = AutoModelForCausalLM.from_pretrained(tiny())(torch.tensor([completions[0].tokens.prompt])).logits[:, -1]
    logits = TopPLogitsWarper(cut.get("top_p", 1.0))(None, TopKLogitsWarper(cut.get("top_k", 10**6))(None, logits))
    assert {each.tokens.reply[0] for each in completions} == set(logits[0].isfinite().nonzero().flatten().tolist())


def test_a_model_that_our_forward_pass_gets_wrong_is_noticed_and_runs_on_transformers_own(tiny, monkeypatch, caplog):
    # Granite has Llama's modules, and scales their outputs.
    monkeypatch.setattr(tree_forward, "FAMILIES", ("granite", "llama"))
    assert model_on(tiny()).engine.model.tree_forward and not caplog.text
    model = model_on(tiny("granite"))
    assert "differs from transformers' by" in caplog.text
    plain = AutoModelForCausalLM.from_pretrained(tiny("granite"))
    for completion in complete(model, [query("Hi"), query("I suspect Bob. " * 9)]):
        assert completion.tokens.logprobs == pytest.approx(plain_logprobs(plain, completion.tokens), abs=1e-4)


def test_a_family_that_cannot_share_prefixes_still_batches_its_games(tiny):
    model, rows = model_on(tiny("gpt2")), []
    model.engine.model.module.register_forward_hook(lambda _, __, output: rows.append(len(output.logits)))
    choices = ("Alice", "I suspect Bob", "I suspect Carl", "I trust Bob")
    queries = [query("Vote. " * (1 + n), n, choices if n % 2 else None) for n in range(8)]
    batched = complete(model, queries)
    assert set(rows) == {8}
    for one, completion in zip(queries, batched, strict=True):
        (alone,) = complete(model, [one])
        assert completion.tokens.logprobs == pytest.approx(alone.tokens.logprobs, abs=1e-4)


def test_pefts_private_switch_still_picks_the_adapter(tiny):
    model = model_on(tiny("gpt2")).engine.model
    model.adapters.create("first", Lora(top_layers=None), seed=0)
    model.adapters.create("second", Lora(top_layers=None), seed=0)
    for name, expected in (("second", ["second"]), (None, [])):
        model.adapters.use(name)
        assert model.module.transformer.h[0].attn.c_attn.active_adapters == expected


def test_a_template_that_prints_the_date_gives_the_same_prompt_on_any_day(tiny):
    dated = tiny(template="{{ strftime_now('%d %b %Y %H:%M:%S.%f') }}" + CHAT)
    first, second = (complete(model_on(dated), [query("Hi")])[0].rendered for _ in range(2))
    assert first == second and date.today().strftime("%d %b %Y") not in first


def test_a_full_cache_evicts_and_changes_no_reply(tiny):
    queries = [query(f"{n} " + "I trust Carl. " * 90, n) for n in range(12)]
    small, large = model_on(tiny(), cache_mb=1), model_on(tiny())
    assert [c.tokens.reply for c in complete(small, queries)] == [c.tokens.reply for c in complete(large, queries)]
    assert large.engine.frozen_cache.computed_tokens > small.engine.cache_tokens


def test_no_seat_attends_to_anothers_private_tokens(tiny):
    def beside(secret):
        return complete(model_on(tiny()), [query("You are Bob."), query(f"You are {secret}.", 1)])[0].tokens

    assert beside("Mafia").logprobs == pytest.approx(beside("the Detective").logprobs, abs=1e-6)


def test_identical_requests_share_their_forward_passes_and_are_sampled_independently(tiny):
    model = model_on(tiny())
    choices = ("Alice", "Bob", "I suspect Bob", "I trust Bob")
    completions = complete(model, [query("Vote.", seed, choices) for seed in range(2000)])
    chances = {c.text: math.exp(sum(c.tokens.logprobs)) for c in completions}
    assert set(chances) == set(choices)
    assert sum(chances.values()) == pytest.approx(1)
    for text, count in Counter(c.text for c in completions).items():
        assert count / 2000 == pytest.approx(chances[text], abs=0.04)
    assert model.engine.frozen_cache.computed_tokens <= completions[0].prompt_tokens + 2


def test_a_chat_continues_on_the_sampled_ids_even_where_the_text_would_tokenise_otherwise(tiny):
    model = model_on(tiny(), Sampling(max_reply_tokens=30))
    (first,) = complete(model, [query("Speak.")])
    chat = [
        *query("Speak.").messages,
        {"role": "assistant", "content": first.text},
        {"role": "user", "content": "Go."},
    ]
    continued, fresh = complete(model, [Query(chat, 1, previous=first), Query(chat, 1)])
    so_far = first.tokens.prompt + first.tokens.reply
    assert continued.tokens.prompt[: len(so_far)] == so_far != fresh.tokens.prompt[: len(so_far)]
    assert model.template.tokenizer.decode(continued.tokens.prompt) == fresh.rendered


def test_a_prompt_that_leaves_no_room_is_refused(tiny):
    with pytest.raises(TooLong):
        complete(model_on(tiny(), Sampling(context_tokens=64, max_reply_tokens=32)), [query("Speak.")])


def test_an_ordinary_event_loop_works_too(tiny):
    model = model_on(tiny())
    assert asyncio.run(model.complete(query("Hi"))).text == complete(model, [query("Hi")])[0].text


def test_a_missing_model_folder_is_one_clear_line(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        model_on(str(tmp_path / "nothing"))


def test_the_chances_of_a_choice_cover_every_option(tiny):
    choices = ("Alice", "Bob", "I suspect Bob", "I trust Bob")
    completions = complete(model_on(tiny()), [query("Vote.", seed, choices) for seed in range(100)])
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
