# The default run at a table of six: the model makes every Town decision, and learns from wins alone.
# It goes on from the default run's weights, which can already report and listen. Run that first.
# It has not been shown to improve on them: see docs/results.md.
extends: config.yaml
run_dir: runs/learn_town

workflow_args:
  preset: mafia6

model:
  path: run:runs/quickstart
  temperature: 1

opponents:
  mix: {"mimic:self": 3, random: 1}

partners:
  mix: {self: 1, trusting: 2}

algorithm:
  learning_rate: 5.0e-4
  total_steps: 24
  anneal_steps: 8
  save_interval_steps: 8
  eval_interval_steps: 24
