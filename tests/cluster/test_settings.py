"""Our settings, read back from Trinity's own validated config and the objects that it builds."""

import pytest
from trinity.algorithm import ALGORITHM_TYPE, POLICY_LOSS_FN

from mafia_workflow.backbones.trinity.engines import Engines
from mafia_workflow.backbones.trinity.settings import schema
from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.translation import translate
from mafia_workflow.config import load_config
from mafia_workflow.errors import BadInput
from mafia_workflow.training.plan import Plan
from tests.support import ROOT

pytestmark = pytest.mark.cluster

# The Tinker config can be validated only against a live service, which test_tinker.py does.
GPU_CONFIGS = sorted(path.name for path in (ROOT / "configs").glob("cluster*.yaml") if "tinker" not in path.name)


@pytest.fixture
def translated(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda name, *more: translate(Plan.of(load_config(f"configs/{name}", [f"run_dir={tmp_path}", *more])))


@pytest.mark.parametrize("name", GPU_CONFIGS)
def test_a_shipped_config_passes_trinitys_validation_with_the_budget_that_we_print(translated, name):
    settings = translated(name)
    config, budget = schema.validated(settings), Budget.of(settings)
    cluster = config.cluster
    assert (cluster.rollout_gpu_num, cluster.auxiliary_model_gpu_num) == (budget.policy, budget.auxiliary)
    assert cluster.trainer_gpu_num == budget.trainer


def test_each_setting_arrives_where_trinity_reads_it(translated, tiny, tmp_path):
    ours = {
        "seed": 11,
        "model.path": tiny(),
        "model.temperature": 0.9,
        "model.max_reply_tokens": 111,
        "model.context_tokens": 2222,
        "model.thinking": "false",
        "auxiliary_model.temperature": 0.3,
        "auxiliary_model.max_reply_tokens": 77,
        "auxiliary_model.context_tokens": 3333,
        "lora.rank": 16,
        "lora.alpha": 12,
        "algorithm.learning_rate": 3e-6,
        "algorithm.total_steps": 41,
        "algorithm.clip_low": 0.15,
        "algorithm.clip_high": 0.35,
        "algorithm.dual_clip": 4,
        "algorithm.kl_coefficient": 0.02,
        "algorithm.max_grad_norm": 0.7,
        "cluster.policy_engines": 4,
        "cluster.gpus_per_policy_engine": 2,
        "cluster.games_per_engine": 9,
        "cluster.update_timeout_seconds": 99,
        "trinity.explorer.rollout_model.gpu_memory_utilization": 0.5,
    }
    config = schema.validated(translated("cluster.yaml", *(f"{key}={value}" for key, value in ours.items())))
    algorithm, explorer = config.algorithm, config.explorer
    policy, (auxiliary,) = explorer.rollout_model, explorer.auxiliary_models

    assert (policy.model_path, policy.max_model_len, policy.max_response_tokens) == (tiny(), 2222, 111)
    assert (config.model.temperature, policy.enable_thinking, policy.seed) == (0.9, False, 11)
    assert (policy.engine_num, policy.tensor_parallel_size, policy.gpu_memory_utilization) == (4, 2, 0.5)
    assert (auxiliary.temperature, auxiliary.max_model_len, auxiliary.max_response_tokens) == (0.3, 3333, 77)
    assert (auxiliary.model_path, auxiliary.engine_num, auxiliary.tensor_parallel_size) == (
        "Qwen/Qwen3-30B-A3B-Instruct-2507",
        4,
        2,
    )
    assert policy.enable_prefix_caching and auxiliary.enable_prefix_caching and policy.enable_lora
    assert (explorer.runner_per_model, config.synchronizer.sync_timeout) == (9, 99)
    assert config.checkpoint_job_dir == str(tmp_path / "trinity")

    loss = POLICY_LOSS_FN.get(algorithm.policy_loss_fn)("verl", **algorithm.policy_loss_fn_args)
    clips = loss.step_loss.hyperparameters
    assert (clips.clip_low, clips.clip_high, clips.dual_clip) == (0.15, 0.35, 4)
    assert ALGORITHM_TYPE.get(algorithm.algorithm_type).use_reference

    from trinity.trainer.verl.config import build_verl_config

    verl = build_verl_config(config)
    assert (verl.actor.optim.lr, verl.actor.optim.clip_grad, verl.actor.optim.weight_decay) == (3e-6, 0.7, 0)
    assert (verl.model.lora_rank, verl.model.lora_alpha, verl.actor.optim.total_training_steps) == (16, 12, 41)


def test_no_engine_opens_an_http_server(translated):
    config = schema.validated(translated("cluster.yaml"))
    engines = [config.explorer.rollout_model, *config.explorer.auxiliary_models]
    assert engines[1].enable_openai_api, "Trinity's validator no longer turns it on."
    Engines(Plan.of(load_config("configs/cluster.yaml")), config)
    assert [engine.enable_openai_api for engine in engines] == [False, False]


def test_with_no_kl_there_is_no_reference_model(translated):
    assert not ALGORITHM_TYPE.get(
        translated("cluster_werewolf7_good.yaml")["algorithm"]["algorithm_type"]
    ).use_reference


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("trinity.trainer.grad_clp=1", r"trinity\.trainer\.grad_clp: .*'grad_clip'"),
        ("trinity.trainer.param_offload=maybe", r"trinity\.trainer\.param_offload"),
    ],
)
def test_the_trinity_block_is_checked_against_trinitys_schema(translated, setting, words):
    with pytest.raises(BadInput, match=words):
        schema.parsed(translated("cluster.yaml", setting))
