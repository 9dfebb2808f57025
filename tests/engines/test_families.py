"""Each of today's families trains a step, or is refused at once. docs/gpu.md has the table that these cases make."""

from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

import pytest
import safetensors.torch
import torch
from peft import PeftModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from mafia_workflow.backbones.adapter_check import LIGHT_LOAD, Load, check_sampler_follows, generate_all, sampler_on
from mafia_workflow.check.readiness import check_readiness
from mafia_workflow.checkpoint_format import Adapter, write_adapter
from mafia_workflow.config.schema import Lora
from mafia_workflow.engines import lora
from mafia_workflow.engines.chat import Query
from mafia_workflow.engines.families import refuse_unsupported
from mafia_workflow.engines.teacher_forcing import TeacherForcing
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.engines.transformers.adapters import Adapters
from mafia_workflow.engines.vllm.memory import Footprint
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.training.plan import Plan
from tests.support import ROOT, tiny_config
from tests.training.lab import Lab, samples


class Family(NamedTuple):
    architecture: str
    # The name of its published chat template, of which TRL keeps a copy.
    template: str
    trains: bool = True
    on_vllm: bool = True


FAMILIES = {
    "Llama": Family("llama", "llama3_2"),
    "Qwen3": Family("qwen3", "qwen3"),
    "Qwen3.5": Family("qwen3_5", "qwen3_5_think"),
    "Gemma 3": Family("gemma3", "gemma3"),
    "Gemma 4": Family("gemma4", "gemma4_v8", on_vllm=False),
    "gpt-oss": Family("gpt_oss", "gptoss", trains=False, on_vllm=False),
}
TRAINED = [name for name, family in FAMILIES.items() if family.trains]
SHORT = ["workflow_args.preset=mini", "rules.discussion_rounds=0", "lora.top_layers=2", "model.thinking=false"]


def published_template(name):
    return files("trl").joinpath(f"chat_templates/{FAMILIES[name].template}.jinja").read_text(encoding="utf-8")


def model_of(tiny, name):
    return tiny(FAMILIES[name].architecture, template=published_template(name))


def base_weights(lab):
    return [weight for path, weight in lab.learner.model.module.named_parameters() if ".lora_" not in path]


def test_the_docs_have_the_table_of_these_cases():
    rows = [
        f"| {name} | {'trains' if family.trains else 'refused'} | {'accepted' if family.on_vllm else 'refused'} |"
        for name, family in FAMILIES.items()
    ]
    assert "\n".join(rows) in (ROOT / "docs/gpu.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", TRAINED)
def test_a_step_moves_every_weight_of_the_adapter_and_none_is_in_a_vision_tower(tiny, name):
    lab = Lab(model_of(tiny, name), *SHORT)
    check_readiness(lab.plan)
    assert Footprint.of(lab.learner.model.path, torch.float32).weights == 4 * sum(map(torch.numel, base_weights(lab)))
    state, metrics = lab.learn(samples(lab.episodes()))
    before, after = (safetensors.torch.load(each.adapter.weights) for each in (lab.state, state))
    assert metrics["logprob_gap"] < 1e-3
    assert [key for key in before if torch.equal(before[key], after[key]) or "vis" in key] == []


@pytest.mark.parametrize("name", FAMILIES)
def test_what_cannot_run_is_refused_by_name_before_any_weights_load(tiny, name):
    family, model = FAMILIES[name], model_of(tiny, name)
    if not family.trains:
        with pytest.raises(BadInput, match=family.architecture):
            check_readiness(Plan.of(tiny_config(model)))
    if family.on_vllm:
        assert refuse_unsupported(model, on_vllm=True) is None
    else:
        with pytest.raises(BadInput, match=f"is a {family.architecture}, and"):
            refuse_unsupported(model, on_vllm=True)


@pytest.mark.parametrize("name", TRAINED)
def test_without_thinking_each_prompt_continues_the_last_and_an_export_prompts_alike(tiny, name):
    tokenizer = AutoTokenizer.from_pretrained(model_of(tiny, name))
    template = ChatTemplate(tokenizer, 4000, thinking=False)
    chat = [{"role": "system", "content": "Play."}, {"role": "user", "content": "Who?"}]
    first = TeacherForcing(template, 20).force(Query(chat, 0, forced_reply="Bob"))
    published = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False)
    assert first.rendered == published or "Date" in published
    chat = [*chat, {"role": "assistant", "content": first.text}, {"role": "user", "content": "Again?"}]
    text, ids = template.prompt(Query(chat, 0, previous=first))
    sampled = first.tokens.prompt + first.tokens.reply
    assert ids[: len(sampled)] == sampled

    tokenizer.chat_template = template.source
    assert tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True) == text
    assert ChatTemplate(tokenizer, 4000, thinking=None).prompt(Query(chat, 0))[0] == text


@pytest.mark.filterwarnings("ignore:.*unexpected adapter keys")
def test_a_qwen3_5_export_moves_the_text_model_and_the_multimodal_one_alike(tiny, tmp_path):
    model = model_of(tiny, "Qwen3.5")
    lab = Lab(model, *SHORT)
    exported = lora.for_export(lab.state.adapter, AutoConfig.from_pretrained(model))
    write_adapter(tmp_path, exported)
    tokens = torch.arange(20)[None]
    bare = AutoModelForCausalLM.from_pretrained(model)(tokens).logits
    text, whole = (
        PeftModel.from_pretrained(kind.from_pretrained(model), tmp_path)(tokens).logits
        for kind in (AutoModelForCausalLM, AutoModelForImageTextToText)
    )
    torch.testing.assert_close(text, whole)
    assert (text - bare).abs().mean() > 0.01
    lab.learner.load_adapter(exported)
    assert lab.learner.adapter().weights == lab.state.adapter.weights


def test_a_stored_adapter_that_reaches_a_vision_tower_still_trains(tiny, monkeypatch):
    model = model_of(tiny, "Gemma 3")
    with monkeypatch.context() as patch:
        patch.setattr(lora, "is_multimodal", lambda _: False)
        adapters = Adapters(AutoModelForCausalLM.from_pretrained(model), model)
        adapters.create("loose", Lora(rank=8), seed=0)
    stored = adapters.saved("loose")
    assert any("vision" in key for key in safetensors.torch.load(stored.weights))
    lab = Lab(model, *SHORT)
    lab.learner.load_adapter(stored)
    lab.state = lab.learner.state()
    state, _ = lab.learn(samples(lab.episodes()))
    assert safetensors.torch.load(state.adapter.weights).keys() == safetensors.torch.load(stored.weights).keys()
    assert state.adapter.weights != stored.weights


@pytest.mark.parametrize("ignored", ["lora_B", "mlp", "self_attn"])
def test_a_sampler_that_ignores_an_adapter_or_a_part_of_it_is_refused(tiny, ignored):
    lab = Lab(tiny(), nudge=False)
    honest = sampler_on(lab.worker.engine)

    def ignoring(adapter, requests):
        weights = safetensors.torch.load(adapter.weights)
        weights = {key: weight * (ignored not in key) for key, weight in weights.items()}
        engine = lab.worker.engine
        engine.load_adapter(adapter.name, Adapter(adapter.config, safetensors.torch.save(weights)))
        return generate_all(engine, requests)

    check_sampler_follows(lab.state.adapter, lab.plan.players.policy, honest, lab.learner.gap, LIGHT_LOAD)
    with pytest.raises(RunFailed, match="does not follow the adapter"):
        check_sampler_follows(lab.state.adapter, lab.plan.players.policy, ignoring, lab.learner.gap, LIGHT_LOAD)


@pytest.mark.parametrize("wrong", [-9.0, float("nan")])
def test_a_sampler_that_fails_only_on_the_longest_prompt_of_a_full_batch_is_refused(tiny, wrong):
    lab = Lab(tiny(), nudge=False)
    honest, load = sampler_on(lab.worker.engine), Load(replies=40, usual_tokens=30, longest_tokens=300)

    def failing(adapter, requests):
        *short, long = honest(adapter, requests)
        assert (len(short), len(long.prompt)) == (39, 300)
        return [*short, replace(long, logprobs=[wrong] * len(long.reply))]

    check_sampler_follows(lab.state.adapter, lab.plan.players.policy, honest, lab.learner.gap, load)
    with pytest.raises(RunFailed, match="does not follow the adapter"):
        check_sampler_follows(lab.state.adapter, lab.plan.players.policy, failing, lab.learner.gap, load)
