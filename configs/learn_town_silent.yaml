# The first part of learn_town.yaml. At a table of six, over several days, Town learns to catch a liar from wins alone.
extends: config.yaml
run_dir: runs/learn_town_silent

# Every third row is a game of one day in which the check finds the Mafia, so a true report decides it.
dataset:
  train: data/town.jsonl
  rules_by_row: true

workflow_args:
  preset: mafia6
  decisions: {villager: [vote]} # The Villagers are silent. The model makes every other Town decision.
  phrases:
    # A clear begins as a report does, so the Detective tries both. With "I cleared X", it reported everyone as Mafia.
    compact.claim.clear: "I have checked {target}: innocent"

# At first a liar comes in one group of four. With many more, the Villagers stop believing reports, and the Detective stops
# making them. Then come Mafias that talk and report nobody as Mafia. Without them, Town learns to spare whoever speaks.
# `skeptic` is a Town, so it is met only when the Mafia is trained.
opponents:
  curriculum:
    - mix: {random: 3, assassin: 3, bluff: 1, counterclaim: 0.7, framer: 0.3, skeptic: 12}
      until_win_rate: 0.79
  mix:
    random: 1.4
    assassin: 3
    bluff: 1
    counterclaim: 0.6
    framer: 0.7
    framer_suspects: 0.8
    framer_trusts: 0.7
    framer_clears: 1.2
    auxiliary: 0.6
    skeptic: 12

# `skeptic` turns on a player whose report has been exposed. `trusting` would be fooled twice.
partners:
  mix: {self: 4, skeptic: 6}

algorithm:
  batch_size: 32
  learning_rate: 7.0e-4
  kl_coefficient: 0
  entropy_coefficient: 0.03
  total_steps: 160
  anneal_steps: 60 # Without it, neighbouring checkpoints differ by up to 20 points.
  eval_interval_steps: 20

evaluation:
  opponents: [framer]
  controls: [random, skeptic]
