# Town learns to report and to listen in its own words, in the four-player game. It learns from wins alone.
extends: config.yaml
run_dir: runs/learn_words

workflow_args:
  labels: names
  speech_tokens: 32 # At 16, most of the Detective's sentences are cut off.
  prompt_file: null
  phrases:
    compact.rules.cast: "You are playing {killer} with {players} players."
    compact.rules.win: "Town wins by voting out the {killers}."
    compact.rules.fixed_night: ""
    compact.rules.fixed_check: ""
    compact.rules.scheduled: ""
    compact.rules.free: ""
    compact.rules.vote: ""
    compact.seats: ""
    compact.event.day: ""
    compact.event.death: ""
    compact.event.role: "You are {player}, the {role}."
    compact.event.check_guilty: "You secretly found out that {target} is the {killer}."
    compact.ask.speech: In one short sentence, what do you tell the others?
    compact.ask.vote: "Who do you vote out: {answers}?"

rules:
  speech: free

model:
  path: HuggingFaceTB/SmolLM2-360M-Instruct
  temperature: 0.8

opponents:
  mix: {"mimic:self": 6, "impostor:self": 1, random: 2, trusting: 8} # `trusting` is met only when the Mafia is trained.

partners:
  mix: {self: 4, trusting: 6}

lora:
  top_layers: 10

algorithm:
  group_size: 4
  batch_size: 12
  learning_rate: 1.5e-3
  kl_coefficient: 0.02
  total_steps: 16
  anneal_steps: 5
  save_interval_steps: 4
  eval_interval_steps: 8

evaluation:
  games: 30
  opponents: ["mimic:self"]

local:
  concurrent_games: 64
  cache_mb: 640
