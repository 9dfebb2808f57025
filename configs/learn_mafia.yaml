# The model makes every Mafia decision, against `reveal` Town. See docs/results.md.
version: 1
run_dir: runs/learn_mafia

workflow_args:
  trainable_target: mafia
  prompt: compact
  answer: choice
  labels: relative
  prompt_file: configs/prompts/brief.yaml

rules:
  discussion_rounds: 1
  speech: claims

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  max_reply_tokens: 48

auxiliary_model:
  path: reveal

lora:
  rank: 8
  top_layers: 4

algorithm:
  group_size: 8
  batch_size: 12
  learning_rate: 1.0e-3
  entropy_coefficient: 0.01
  total_steps: 40
  save_interval_steps: 20
  eval_interval_steps: 20

evaluation:
  games: 100
  controls: [random, babble, bluff]

local:
  concurrent_games: 256
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
