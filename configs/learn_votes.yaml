# The model makes Town's votes, `coordinated` makes its other decisions, and Mafia is `random`. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_votes

workflow_args:
  trainable_target: town
  decisions: [vote]
  delegate: coordinated

auxiliary_model:
  path: random

algorithm:
  group_size: 8
  batch_size: 12
  learning_rate: 1.0e-3
  total_steps: 40
  save_interval_steps: 10
  eval_interval_steps: 20

evaluation:
  games: 200
  controls: [random, coordinated]
