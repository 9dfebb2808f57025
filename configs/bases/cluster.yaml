# What the cluster configs share: Qwen3-4B on Trinity, with all of its weights tuned. See docs/cluster.md.
version: 1
backbone: trinity

workflow_args:
  preset: mafia6
  trainable_target: town
  prompt: chat
  answer: text
  on_error: forfeit # An illegal turn is lost and penalised, and the game goes on.

model:
  path: Qwen/Qwen3-4B-Instruct-2507
  max_reply_tokens: 512
  context_tokens: 12288

lora: null # The rate below assumes this. For LoRA, set lora.rank, and start from a rate of 4.0e-5.

algorithm:
  group_size: 16
  batch_size: 8
  learning_rate: 1.0e-6
  total_steps: 400
  length_normalisation: true
  save_interval_steps: 100
  eval_interval_steps: 100

evaluation:
  games: 300

logging:
  games_per_step: 32
