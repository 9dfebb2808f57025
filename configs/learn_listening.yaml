# Town's votes learn from the true roles alone, against four kinds of Mafia. See docs/results.md.
extends: bases/small_model.yaml
run_dir: runs/learn_listening

workflow_args:
  trainable_target: town
  decisions: [vote]
  delegate: coordinated

auxiliary_model:
  path: random

opponents:
  mix: {random: 5, counterclaim: 2, bluff: 1, assassin: 2}

# No reward, so no GRPO. With the wins as reward, this recipe ended lower.
reward:
  judges: {win: 0}

algorithm:
  group_size: 4
  batch_size: 24
  learning_rate: 3.0e-3
  listening_coefficient: 2.0
  total_steps: 110
  anneal_steps: 60
  save_interval_steps: 55
  eval_interval_steps: 55

evaluation:
  games: 200
  temperature: 0
  controls: [random, blind, coordinated]
