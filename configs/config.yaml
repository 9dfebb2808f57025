# A laptop run: SmolLM2-135M makes every Town decision against its frozen self, and learns from wins alone.
# docs/settings.md explains every key.
version: 1
backbone: local
run_dir: runs/quickstart
seed: 0

dataset:
  train: data/train.jsonl
  eval: data/eval.jsonl

workflow_args:
  preset: mafia6
  trainable_target: town # town, mafia, both, or a list of roles such as [detective]
  # A model this small cannot follow a reply format, so it gets short prompts and picks among legal answers.
  prompt: compact
  answer: choice
  labels: relative
  prompt_file: configs/prompts/brief_pass.yaml

rules:
  discussion_rounds: 1
  speech: claims
  overpower: false

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  temperature: 0.5 # Fewer different speeches, so far more of each game is a prefix that is already computed.
  max_reply_tokens: 48

auxiliary_model:
  path: null # null is the model above with its adapter off. A control's name, such as random, also works.
  temperature: 0.5
  max_reply_tokens: 48

lora:
  rank: 8
  top_layers: 4

algorithm:
  group_size: 4
  batch_size: 16
  learning_rate: 1.0e-3
  total_steps: 30
  anneal_steps: 15
  save_interval_steps: 10
  eval_interval_steps: 30

evaluation:
  games: 64
  temperature: 0
  controls: [random]

local:
  concurrent_games: 256
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
