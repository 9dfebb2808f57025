"""Trinity's settings for a CPU, in float32 so that results can be compared closely."""

import json

ENGINE = {"dtype": "float32", "enforce_eager": True, "extra_engine_args": {"kv_cache_memory_bytes": 10**8}}
FLOAT32 = {"fsdp_config": {"mixed_precision": {"param_dtype": "fp32"}}}
TRAINER = {"trainer_config": {"actor": FLOAT32, "ref": FLOAT32}}
ON_A_CPU = ["--config", "configs/cluster_1gpu.yaml", "cluster.update_timeout_seconds=600"]
ON_A_CPU += [f"trinity={json.dumps({'explorer': {'rollout_model': ENGINE}, 'trainer': TRAINER})}"]
