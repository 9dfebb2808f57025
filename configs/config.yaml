# A laptop run: SmolLM2-135M plays Town against its frozen self. docs/settings.md explains every key.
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

rules:
  discussion_rounds: 1
  speech: claims

model:
  path: HuggingFaceTB/SmolLM2-135M-Instruct
  max_reply_tokens: 48

auxiliary_model:
  path: null # null is the model above with its adapter off. A control's name, such as random, also works.
  max_reply_tokens: 48

lora:
  rank: 8
  top_layers: 8

algorithm:
  group_size: 8
  batch_size: 2
  learning_rate: 4.0e-4
  total_steps: 8
  save_interval_steps: 4
  eval_interval_steps: 8

evaluation:
  games: 32
