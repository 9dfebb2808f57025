# The Detective's model decides only whether to say each result. `coordinated` does the rest. See docs/results.md.
version: 1
run_dir: runs/learn_reveal

workflow_args:
  trainable_target: [detective]
  decisions: [reveal]
  delegate: coordinated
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
  path: coordinated # The Villagers. As Mafia, it plays as `random`.

lora:
  rank: 8
  top_layers: 4

algorithm:
  group_size: 8
  batch_size: 16
  refill_groups: 16
  learning_rate: 1.0e-3
  entropy_coefficient: 0.01
  total_steps: 20
  save_interval_steps: 10
  eval_interval_steps: 10

evaluation:
  games: 300
  controls: [private_vote, coordinated]

local:
  concurrent_games: 256
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
