# The size of the published werewolf runs: 4 nodes of 8 GPUs, against a frozen Qwen3-30B-A3B.
# run_dir must be on a disk that every node shares.
extends: cluster.yaml

model:
  max_reply_tokens: 1024
  context_tokens: 25600

auxiliary_model:
  path: Qwen/Qwen3-30B-A3B-Instruct-2507
  max_reply_tokens: 1024
  context_tokens: 25600

algorithm:
  group_size: 32
  batch_size: 24

# 16 GPUs sample for the policy and 8 for the auxiliary. The other 8 train.
cluster:
  node_num: 4
  gpu_per_node: 8
  policy_engines: 16
  auxiliary_engines: 4
  gpus_per_auxiliary_engine: 2
