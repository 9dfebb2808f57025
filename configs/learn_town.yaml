# The model makes every Town decision: a warm start, and then GRPO against Mafia that lies. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_town

workflow_args:
  trainable_target: town

auxiliary_model:
  path: random

warm_start:
  control: coordinated
  steps: 40
  learning_rate: 3.0e-3

opponents:
  curriculum:
    - {mix: random, until_win_rate: 0.6} # The warm start plays this stage too.
  window_steps: 2
  mix: {random: 4, bluff: 1, counterclaim: 1} # With more liars, it learns to vote out every claimant.

reward:
  judges: {win: 1, vote_accuracy: 2} # One vote seldom changes the result, so the win alone cannot turn a bloc.

algorithm:
  group_size: 8
  batch_size: 12
  learning_rate: 5.0e-4
  entropy_coefficient: 0.1
  total_steps: 120
  anneal_steps: 60
  save_interval_steps: 20
  eval_interval_steps: 20

evaluation:
  games: 50
  controls: [random, coordinated]

local:
  cache_mb: 6144
