"""Each token is computed once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from mafia_workflow.algorithms.samples import Sample
from mafia_workflow.backbones.local.forward import SharedPrefixForward
from mafia_workflow.backbones.local.logprobs import logprobs_and_entropies
from mafia_workflow.backbones.local.packing import inputs_of, pack
from mafia_workflow.bench.counting import Tree
from mafia_workflow.workflow.traces.sequences import Target
from tests.training.lab import CHAT, Lab, as_sample, samples


def test_a_shared_prefix_is_computed_once_however_many_micro_batches_need_it(tiny):
    batch = samples(Lab(tiny(), CHAT).episodes())
    (group,) = pack(batch, budget=900)
    assert (
        len(group.micro_batches) > 2 and max(each.size for each in (group.shared_prefix, *group.micro_batches)) <= 900
    )
    assert (
        group.shared_prefix.size + sum(each.size for each in group.micro_batches)
        == Tree.of(map(inputs_of, batch)).tokens
    )


def test_the_learner_reuses_the_frozen_layers_that_play_computed(tiny):
    lab = Lab(tiny(), "lora.top_layers=1")
    batch, cache = samples(lab.episodes()), lab.worker.engine.frozen_cache
    played = cache.computed_tokens
    lab.accumulate(batch)
    assert cache.computed_tokens == played > 0


@pytest.mark.parametrize("deterministic", [True, False])
def test_only_outside_the_deterministic_mode_does_a_cache_outlive_a_step(tiny, deterministic):
    lab = Lab(tiny(), "lora.top_layers=1", f"local.deterministic={deterministic}")
    cache, matches, costs = lab.worker.engine.decoder, lab.plan.groups(1)[0], []
    for step in (1, 2):
        lab.worker.play(matches, lab.state.adapter, step)
        costs.append(cache.frozen.computed_tokens + cache.adapted.computed_tokens - sum(costs))
    assert costs[0] > 0 and costs[1] == (costs[0] if deterministic else 0)


def test_a_kept_cache_drops_what_the_old_weights_computed(tiny):
    kept = ["local.deterministic=false", "local.dtype=float32"]
    lab = Lab(tiny(), "lora.top_layers=1", *kept, "algorithm.learning_rate=1e-2")
    state, _ = lab.learn(samples(lab.episodes()))
    played = lab.worker.play(lab.plan.groups(1)[0], state.adapter, 2)
    batch = [as_sample(each, 1.0) for game in played for each in game.sequences]
    # This learner has the new weights and a cache of its own, so it shares no stale value with the engine.
    fresh = Lab(tiny(), "lora.top_layers=1")
    assert fresh.accumulate(batch)["logprob_gap"] > 1e-3
    for weight, learnt in zip(fresh.learner.weights, lab.learner.weights, strict=True):
        weight.data.copy_(learnt)
    assert fresh.accumulate(batch)["logprob_gap"] < 1e-4


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_in_the_learner_no_seat_attends_to_anothers_private_tokens(tiny, architecture):
    model = Lab(tiny(architecture)).learner.model

    def logprobs(secret):
        rows = ([5, 6, 7, secret, 9, 10], [5, 6, 7, 50, 51, 52])
        (group,) = pack([Sample("", "town", row, [Target(5, 0.0, None, 0, False)]) for row in rows], 100)
        forward = SharedPrefixForward(model.tree_forward, None, group.shared_prefix)
        return logprobs_and_entropies(forward, group.micro_batches[0], 1.0)[0].detach()

    one, other = logprobs(20), logprobs(30)
    assert not torch.allclose(one[0], other[0]) and torch.allclose(one[1], other[1], atol=1e-6)


@pytest.mark.slow
def test_the_benchmark_counts_tokens_and_its_baseline_does_the_same_work(tiny, monkeypatch, report):
    from mafia_workflow.bench import rules_speed, scaling, words

    monkeypatch.setattr(rules_speed, "_GAMES", 20)
    # In this process, because three more would take longer to start than all the rest.
    for module in (scaling, words):
        monkeypatch.setattr(module, "ProcessPoolExecutor", lambda *_, **__: ThreadPoolExecutor(1))
    figures = report(
        "bench",
        f"model.path={tiny()}",
        "local.cache_mb=64",
        "lora.top_layers=1",
        "model.max_reply_tokens=24",
        "auxiliary_model.max_reply_tokens=24",
        "rules.max_days=1",
    )
    assert 1 <= figures["token_overhead"] <= 1.05 and 0.5 < figures["calls_per_decision"] <= 1
    for game in ("mafia6", "werewolf7"):
        assert figures[game]["logprob_gap"] < 1e-4
        assert figures[game]["learner"]["tokens"] < figures[game]["cold_learner"]["plain"]["tokens"]
    assert figures["words"]["games"] == 48 and 0 < figures["words"]["flops_utilisation"] < 1
    paced = figures["gpu_pace"]
    assert paced["games"] == 32 and paced["replay_seconds"] > paced["sampled_tokens"] / 5000
    assert 0 < figures["engine_utilisation"] == paced["replay_seconds"] / paced["seconds"] <= 1
    assert figures["rollout_vs_vllm"] is figures["textarena_steps_per_second"] is None
    assert figures["scaling"]["large"]["games"] == 10 * figures["scaling"]["small"]["games"]
