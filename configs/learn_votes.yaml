# The model makes Town's votes, `coordinated` makes its other decisions, and Mafia is `random`.
extends: bases/small_model.yaml
run_dir: runs/learn_votes

dataset:
  # Every other row is a game of one day. With two days, a Town that ignores an accusation until the second still wins.
  train: data/votes.jsonl
  rules_by_row: true

workflow_args:
  trainable_target: town
  decisions: [vote]
  delegate: coordinated

auxiliary_model:
  path: random

algorithm:
  group_size: 4
  batch_size: 96
  learning_rate: 3.0e-3
  # The win rate hardly moves for some 50 steps. Without a strong bonus, the policy settles there.
  entropy_coefficient: 0.25
  total_steps: 100
  anneal_steps: 60
  save_interval_steps: 10
  eval_interval_steps: 20

evaluation:
  games: 200
  probe_games: 50
  temperature: 0
  controls: [random, blind, coordinated]

logging:
  games_per_step: 96

local:
  concurrent_games: 384
