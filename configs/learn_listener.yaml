# The Town of learn_words.yaml learns to withstand the liar of learn_lies.yaml. Run those two first.
extends: learn_words.yaml
run_dir: runs/learn_listener

workflow_args:
  labels: relative # With names, it wins a little less against the liar.

model:
  path: run:runs/learn_words

auxiliary_model:
  path: run:runs/learn_lies

# Against the liar alone, the Villager goes on voting for a player who was only trusted or cleared.
opponents:
  mix: {auxiliary: 4, framer_trusts: 2, framer_clears: 2, "mimic:self": 1, random: 1}

partners:
  mix: {self: 6, trusting: 4}

algorithm:
  learning_rate: 1.0e-3
  total_steps: 63
  anneal_steps: 16
  save_interval_steps: 8
  eval_interval_steps: 63
