# The default run at a table of six: the model makes every Town decision, and learns from wins alone.
# It goes on from the default run's weights, which can already report and listen. Run that first.
extends: config.yaml
run_dir: runs/learn_town

workflow_args:
  preset: mafia6

model:
  path: run:runs/quickstart

algorithm:
  total_steps: 60
  anneal_steps: 30
  eval_interval_steps: 60
