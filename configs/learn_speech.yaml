# The model makes every Town decision in free text. It copies a script with many wordings, and then learns from play.
# See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_speech

workflow_args:
  trainable_target: town
  answer: text
  edition: 1 # It learns the format from its teacher, so it needs no reminder in each question.
  on_error: forfeit

rules:
  speech: free
  overpower: false

model:
  max_reply_tokens: 32

auxiliary_model:
  path: random

warm_start:
  player: varied:coordinated
  steps: 150
  learning_rate: 3.0e-3

beliefs:
  method: ballot
  when: speech

reward:
  judges: {win: 1, speaking: 2}

algorithm:
  group_size: 4
  batch_size: 6
  learning_rate: 5.0e-4
  listening_coefficient: 2.0
  total_steps: 40
  anneal_steps: 30
  save_interval_steps: 50
  eval_interval_steps: 190

evaluation:
  games: 50
  temperature: 0
  controls: [random, blind, coordinated]

local:
  cache_mb: 6144
