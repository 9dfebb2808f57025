# The Town of learn_town.yaml goes on, at a table of seven with two Werewolves, a Seer and a Witch. Run that first.
extends: learn_town.yaml
run_dir: runs/learn_werewolf

dataset:
  train: data/train.jsonl
  rules_by_row: false

workflow_args:
  preset: werewolf7
  decisions: {villager: [vote]} # The Villagers are silent, which saves time. The Seer and the Witch may speak.
  phrases: # prompts/shortest.yaml has no Seer and no Witch. These follow its wording.
    compact.rules.pack_kill: ""
    compact.rules.seer: ""
    compact.rules.witch: ""
    compact.event.check_role: "{target} is the {role}."
    compact.event.victim: "{target} was attacked."
    compact.event.last_words: "{player}: \"{text}\""
    compact.ask.last_words: Speak.
    compact.ask.potion: Potion?
    # They begin as a pass does. That Town tries a plain "Poison X" in one turn of a hundred.
    answer.heal: I have healed {target}
    answer.poison: I have poisoned {target}

model:
  path: run:runs/learn_town

opponents:
  mix: {random: 3, assassin: 2, "mimic:self": 1.5, bluff: 1.2, counterclaim: 0.8, framer: 1.5, skeptic: 12}

algorithm:
  total_steps: 40
  anneal_steps: 15
  save_interval_steps: 10
