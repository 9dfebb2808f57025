# Wins alone teach the Mafia what to say to the Town that learn_words.yaml trained. Run that first. See docs/results.md.
extends: learn_words.yaml
run_dir: runs/learn_lies

workflow_args:
  trainable_target: mafia

auxiliary_model:
  path: run:runs/learn_words

algorithm:
  total_steps: 40
  anneal_steps: 20

evaluation:
  controls: [random]
