"""Adapters as PEFT saves them: each plays as PEFT would run it, or is refused with the cause."""

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from mafia_workflow import BadInput, play
from mafia_workflow.config.schema import Sampling, Style
from mafia_workflow.exports.model_export import export_model
from tests.support import parse_player

SMALL = ["rules.speech=claims", "rules.discussion_rounds=0", "rules.max_days=1", "workflow_args.prompt=compact"]
SMALL += ["workflow_args.answer=choice", "local.cache_mb=32"]
OTHER_TEMPLATE = (
    "{% for m in messages %}## {{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}## assistant\n{% endif %}"
)


def trained(base, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=4, **{"target_modules": ["q_proj", "v_proj"]} | options)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    for name, weight in model.named_parameters():
        if ".lora_" in name:
            weight.data += 0.1 * torch.randn_like(weight)
    return model.eval()


def logprobs(folder, mafia="random"):
    (trace,) = play(f"hf:{folder}", mafia, overrides=SMALL)
    return [decision["call"]["logprob"] for decision in trace["decisions"] if decision["call"]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"init_lora_weights": "pissa"}, "init_lora_weights: pissa"),
        ({"init_lora_weights": "olora"}, "init_lora_weights: olora"),
        ({"use_dora": True}, "DoRA"),
        ({"modules_to_save": ["norm"]}, "modules_to_save"),
    ],
)
def test_one_that_is_more_than_plain_lora_is_refused_by_its_cause(tiny, tmp_path, options, cause):
    trained(tiny(), **options).save_pretrained(tmp_path)
    with pytest.raises(BadInput, match=cause):
        logprobs(tmp_path)


@pytest.mark.parametrize("whole_tokenizer", [True, False])
def test_its_own_chat_template_is_used(tiny, tmp_path, whole_tokenizer):
    model, tokenizer = trained(tiny()), AutoTokenizer.from_pretrained(tiny())
    tokenizer.chat_template = OTHER_TEMPLATE
    model.save_pretrained(tmp_path / "adapter")
    with_the_bases = logprobs(tmp_path / "adapter")
    if whole_tokenizer:
        tokenizer.save_pretrained(tmp_path / "adapter")
    (tmp_path / "adapter/chat_template.jinja").write_text(OTHER_TEMPLATE)
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    tokenizer.save_pretrained(tmp_path / "merged")
    expected = pytest.approx(logprobs(tmp_path / "merged"), abs=1e-3)
    assert logprobs(tmp_path / "adapter") == expected != with_the_bases


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("module", ["lm_head", "embed_tokens"])
def test_one_on_tied_weights_merges_and_plays_as_peft_runs_it(tiny, tmp_path, module):
    base = tiny(tie_word_embeddings=True)
    model = trained(base, target_modules=[module, "q_proj"])
    model.save_pretrained(tmp_path / "adapter")
    export_model(parse_player(f"hf:{tmp_path}/adapter", Sampling(), Style()), tmp_path / "merged", merge=True)
    ids = torch.arange(40)[None]
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(merged(ids).logits, model(ids).logits, atol=1e-4, rtol=0)
    # The bare base plays beside it, on the same engine.
    expected = pytest.approx(logprobs(tmp_path / "merged", f"hf:{base}"), abs=1e-3)
    assert logprobs(tmp_path / "adapter", f"hf:{base}") == expected
