"""Trinity's settings for a CPU, in float32 so that results can be compared closely."""

import json

# vLLM's CPU build crashes when a seeded request's prompt is cut into chunks.
LIMITS = {"kv_cache_memory_bytes": 10**8, "max_num_batched_tokens": 2**16}
ENGINE = {"dtype": "float32", "enforce_eager": True, "extra_engine_args": LIMITS}
FLOAT32 = {"fsdp_config": {"mixed_precision": {"param_dtype": "fp32"}}}
TRAINER = {"trainer_config": {"actor": FLOAT32, "ref": FLOAT32}}
ON_A_CPU = ["--config", "configs/cluster_1gpu.yaml", "cluster.update_timeout_seconds=600"]
ON_A_CPU += [f"trinity={json.dumps({'explorer': {'rollout_model': ENGINE}, 'trainer': TRAINER})}"]
