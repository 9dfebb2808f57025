import re
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from mafia_workflow.backbones.local.learner import Learner
from mafia_workflow.checkpoint_format import write_adapter
from mafia_workflow.engines.transformers.model import LoadedModel
from mafia_workflow.workflow.traces.sequences import token_sequences
from tests.servers import fake_endpoint
from tests.tiny import THINKING
from tests.training.in_process import Run, outcome_of
from tests.training.lab import CHAT, TEXT, Lab, samples


@pytest.mark.parametrize("prompt", ["chat", "compact"])
@pytest.mark.parametrize("answer", [[], TEXT, [*TEXT, "workflow_args.answer=choice"], [*TEXT, "rules.speech=claims"]])
def test_the_learners_log_probabilities_equal_the_rollouts(tiny, prompt, answer):
    lab = Lab(tiny(), f"workflow_args.prompt={prompt}", *answer)
    metrics = lab.accumulate(samples(lab.episodes()))
    assert metrics["trained_tokens"] > 20
    assert metrics["logprob_gap"] < 1e-4


@pytest.mark.parametrize("answer", [[], TEXT])
def test_a_seat_is_one_sample_and_merging_does_not_change_the_gradient(tiny, answer):
    lab = Lab(tiny(), CHAT, "local.pass_tokens=64", "algorithm.kl_coefficient=0.1", *answer)
    played = lab.episodes()
    merged, apart = samples(played), samples(played, merge=False)
    seats = sum(len({d.player for d in e.decisions if d.call and e.is_trainable(d.player)}) for e in played)
    assert len(merged) == seats < len(apart)
    torch.testing.assert_close(lab.gradient(merged), lab.gradient(apart), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", []),
        ("llama", [*TEXT, "local.gradient_checkpointing=true", "lora.top_layers=1"]),
        ("qwen2", ["local.pass_tokens=900"]),
        ("qwen3", TEXT),
        ("qwen3_moe", []),
        ("gpt2", ["lora.top_layers=null"]),
        ("gpt2", ["lora.top_layers=1", "local.gradient_checkpointing=true"]),
        ("granite", [*TEXT, "local.gradient_checkpointing=true"]),
    ],
)
def test_the_packed_gradient_equals_that_of_plain_peft_on_the_saved_checkpoint(tiny, tmp_path, architecture, settings):
    lab = Lab(tiny(architecture), CHAT, *settings)
    batch = samples(lab.episodes())
    write_adapter(tmp_path, lab.state.adapter)
    plain = PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(tiny(architecture)), tmp_path, is_trainable=True
    )
    plain.eval()
    trained = sum(len(sample.targets) for sample in batch)
    for sample in batch:
        logits, loss = plain(torch.tensor([sample.tokens])).logits[0] / 0.8, 0
        for position, _, allowed, _, _ in sample.targets:
            row = logits[position - 1]
            loss -= sample.advantage * (
                row[sample.tokens[position]] - (row[list(allowed)] if allowed else row).logsumexp(0)
            )
        (loss / trained).backward()
    expected = torch.cat([weight.grad.flatten() for weight in plain.parameters() if weight.requires_grad])
    assert expected.norm() > 1e-3
    torch.testing.assert_close(lab.gradient(batch), expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "granite"])
def test_gradient_checkpointing_keeps_fewer_activations(tiny, architecture):
    def kept_bytes(setting):
        lab, sizes = Lab(tiny(architecture), setting), []
        batch = samples(lab.episodes())
        with torch.autograd.graph.saved_tensors_hooks(
            lambda kept: sizes.append(kept.nbytes) or kept, lambda kept: kept
        ):
            lab.accumulate(batch)
        return sum(sizes)

    assert kept_bytes("local.gradient_checkpointing=true") < 0.6 * kept_bytes("local.gradient_checkpointing=false")


def test_top_layers_on_gpt2_adapts_only_those(tiny):
    weights = safetensors.torch.load(Lab(tiny("gpt2"), "lora.top_layers=1").state.adapter.weights)
    assert {re.search(r"\.h\.(\d+)\.", name)[1] for name in weights} == {"1"}


def test_the_experts_that_lora_leaves_out_are_named(tiny, caplog):
    Lab(tiny("qwen3_moe"))
    assert "LoRA adapts k_proj, o_proj, q_proj, v_proj. The experts are not adapted" in caplog.text


def test_a_learner_with_no_engine_beside_it_has_the_same_gradient(tiny):
    lab = Lab(tiny(), CHAT, "lora.top_layers=1", "local.pass_tokens=900", "algorithm.kl_coefficient=0.1")
    batch, config = samples(lab.episodes()), lab.plan.config
    expected = lab.gradient(batch)
    lab.learner = Learner(LoadedModel(config.model.path, config.local), config)
    lab.learner.load_adapter(lab.state.adapter)
    torch.testing.assert_close(lab.gradient(batch), expected, atol=1e-5, rtol=1e-3)


def test_a_template_that_rewrites_history_starts_new_samples(tiny):
    lab = Lab(tiny("qwen3", template=THINKING), CHAT, *TEXT)
    played = lab.episodes()
    assert len(samples(played)) == len(samples(played, merge=False))
    assert lab.accumulate(samples(played))["logprob_gap"] < 1e-4


def test_a_groups_games_share_a_deal_and_differ_from_each_other(tiny):
    played = Lab(tiny(), "algorithm.group_size=8").episodes()
    assert len({tuple(episode.game.roles.items()) for episode in played}) == 1
    assert len({tuple(episode.game.events) for episode in played}) == 8


def test_frozen_seats_share_the_weights_with_the_adapter_off(tiny):
    def first_kills(lab):
        kills = (d for episode in lab.episodes() for d in episode.decisions[:2] if d.ask == "kill")
        return [kill.call.completion.tokens.logprobs[0] for kill in kills]

    changed = Lab(tiny())
    assert first_kills(changed) == pytest.approx(first_kills(Lab(tiny(), nudge=False)), abs=1e-5)
    assert len(changed.worker.roster.models.pool.engines) == 1


def test_a_fresh_worker_carries_on_bit_for_bit(tiny, tmp_path):
    steady = Run(tiny(), tmp_path / "steady").train()
    replaced = Run(tiny(), tmp_path / "replaced")
    replaced.train(before_step=lambda step: replaced.replace_worker())
    assert all(line["grad_norm"] > 0 for line in steady.metrics)
    assert outcome_of(replaced.path) == outcome_of(steady.path)


def test_a_gradient_that_is_not_finite_never_reaches_the_weights(tiny):
    lab = Lab(tiny())
    poisoned = [replace(sample, advantage=float("nan")) for sample in samples(lab.episodes())]
    state, metrics = lab.learn(poisoned)
    assert (state.adapter, metrics["updates_skipped"]) == (lab.state.adapter, 1)


@pytest.mark.slow
def test_reward_rises_through_the_real_workflow(tiny, tmp_path):
    # Against `reveal`, a Mafia that learns to report a check turns the Villagers on each other.
    game = ["workflow_args.trainable_target=mafia", "auxiliary_model.path=reveal", "rules.overpower=false"]
    # A first word of its own lets a random model stumble on that sentence often enough to learn quickly.
    game.append('workflow_args.phrases={claim.guilty: "Guilty: {target}"}')
    size = ["algorithm.group_size=8", "algorithm.batch_size=12", "algorithm.learning_rate=5e-3"]
    steps = ["algorithm.total_steps=16", "algorithm.eval_interval_steps=16", "logging.games_per_step=0"]
    held_out = ["evaluation.games=300", "evaluation.controls=[]", "evaluation.temperature=null"]
    run = Run(
        tiny(),
        tmp_path,
        *game,
        *size,
        *steps,
        *held_out,
        "model.temperature=0.5",
        "workflow_args.decisions=[night,speech,vote]",
    )
    summary = run.train().summary
    assert summary["established"] and summary["gain"] > 0.05


@pytest.mark.parametrize(
    ("game", "target", "roles"),
    [
        (["workflow_args.preset=werewolf7", "workflow_args.language=zh"], "werewolf", {"werewolf"}),
        (["workflow_args.preset=werewolf7", "rules.discussion=bidding"], "good_guy", {"seer", "witch", "villager"}),
        (["workflow_args.preset=werewolf9", CHAT], "[witch,seer]", {"witch", "seer"}),
        (["rules.discussion=open_floor", "rules.doctor=true"], "both", {"mafia", "detective", "doctor", "villager"}),
    ],
)
def test_every_preset_and_style_trains_for_any_target(tiny, game, target, roles):
    lab = Lab(tiny(), *game, f"workflow_args.trainable_target={target}", "rules.max_days=1")
    played = lab.episodes()
    assert {episode.game.roles[sample.player] for episode in played for sample in token_sequences(episode)} == roles
    state, metrics = lab.learn(samples(played))
    assert (state.adapter != lab.state.adapter, metrics["logprob_gap"] < 1e-4) == (True, True)


def test_a_checkpoint_as_the_auxiliary_shares_the_base_weights_and_stays_frozen(tiny, saved_run):
    lab = Lab(tiny(), f"auxiliary_model.path=run:{saved_run}@1")
    (engine,), first = lab.worker.roster.models.pool.engines.values(), lab.state
    frozen = {name: weight.clone() for name, weight in engine.model.module.named_parameters() if "saved_" in name}
    state, _ = lab.learn(samples(lab.episodes()))
    assert frozen and state.adapter != first.adapter
    assert all(torch.equal(engine.model.module.get_parameter(name), weight) for name, weight in frozen.items())
    assert lab.gap_when_playing_with(state.adapter) < 1e-4


def test_an_endpoint_can_be_the_auxiliary(tiny):
    def last_option(body, _):
        return {"content": ["Pass", *re.findall(r"(\w+)\?", body["messages"][-1]["content"])][-1]}

    with fake_endpoint(last_option) as url:
        played = Lab(tiny(), f"auxiliary_model.path=openai:m@{url}").episodes()
    kills = [decision for episode in played for decision in episode.decisions if decision.ask == "kill"]
    assert {(kill.ruling, kill.call.completion.prompt_tokens) for kill in kills} == {("accepted", 7)}


def test_without_shared_prefixes_transformers_own_pass_gives_the_same_gradient(tiny):
    shared, plain = (Lab(tiny(), CHAT, f"local.share_prefixes={value}") for value in ("true", "false"))
    batch = samples(shared.episodes())
    assert plain.learner.model.tree_forward is None
    assert plain.accumulate(batch)["learner_tokens"] > shared.accumulate(batch)["learner_tokens"]
    assert torch.allclose(plain.gradient(batch), shared.gradient(batch), atol=1e-5)
