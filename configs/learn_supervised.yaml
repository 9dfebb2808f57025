# Supervision teaches a Town of six to report and listen: it copies a script, and then learns from the true roles.
extends: bases/small_model.yaml
run_dir: runs/learn_supervised

rules:
  overpower: false

model:
  temperature: 0.5

# First it copies a script, one for each side. `warm_start: null` skips these steps.
warm_start:
  control: [coordinated, bluff]
  steps: 50
  learning_rate: 3.0e-3

# The frozen model gives itself away by talking. Against a silent Mafia, Town has to listen to its Detective.
opponents:
  mix: {auxiliary: 1, random: 4}

algorithm:
  group_size: 4
  batch_size: 16
  listening_coefficient: 2.0
  learning_rate: 1.5e-3
  total_steps: 70
  anneal_steps: 40
  save_interval_steps: 25
  eval_interval_steps: 120

evaluation:
  games: 300
  probe_games: 100
  temperature: 0
  controls: [random, blind, coordinated]
