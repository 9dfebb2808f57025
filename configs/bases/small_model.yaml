# What the laptop recipes share. It is not a recipe: they name it in `extends`.
version: 1

workflow_args:
  # A model this small cannot follow a reply format, so it gets short prompts and picks among legal answers.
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

lora:
  rank: 8
  top_layers: 4

local:
  concurrent_games: 256
  cache_mb: 4096
  deterministic: false # The frozen layers then keep their cache from step to step.
