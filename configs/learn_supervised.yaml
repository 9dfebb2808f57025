# The default run with supervision, which teaches a Town that reports and listens. See docs/results.md.
extends: config.yaml
run_dir: runs/learn_supervised

workflow_args:
  prompt_file: configs/prompts/brief.yaml

# First it copies a script, one for each side. `warm_start: null` skips these steps.
warm_start:
  control: [coordinated, bluff]
  steps: 50
  learning_rate: 3.0e-3

# The frozen model gives itself away by talking. Against a silent Mafia, Town has to listen to its Detective.
opponents:
  random_share: 0.8

algorithm:
  listening_coefficient: 2.0
  learning_rate: 1.5e-3
  total_steps: 70
  anneal_steps: 40
  save_interval_steps: 25
  eval_interval_steps: 120

evaluation:
  games: 300
  controls: [random, blind, coordinated]
