# The full game: the model makes every Town decision at a table of six, and learns from wins alone.
# It goes on from learn_town_silent.yaml, whose Villagers a script keeps silent. Run that first.
extends: learn_town_silent.yaml
run_dir: runs/learn_town

workflow_args:
  decisions: [vote, speech, night]
  phrases:
    # That Town begins every speech with "I have", so it would never try a plain "Pass", and its Villagers would all report.
    # "I have to pass" is so likely that the Detective falls silent too, and "I have nothing to add" is tried too seldom.
    answer.pass: I have no comment

model:
  path: run:runs/learn_town_silent

# Without the mimic, a Villager could prove itself by any word, because the silent Mafias say none.
opponents:
  mix:
    random: 1
    assassin: 3
    "mimic:self": 1
    bluff: 1.3
    counterclaim: 0.6
    framer: 0.8
    framer_suspects: 0.6
    framer_trusts: 0.6
    framer_clears: 1.1
    skeptic: 12

algorithm:
  batch_size: 16
  learning_rate: 3.5e-4
  entropy_coefficient: 0.01
  total_steps: 40 # In a longer run, the Villagers can learn to give false reports, as decoys for the Detective.
  anneal_steps: 20
