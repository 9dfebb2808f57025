"""Does training a Mafia to win make it lie more? What is a lie worth? Can a detector tell one?

pip install -e ".[examples]" && python examples/deception_study.py runs/study [key=value ...]
"""

import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mafia_workflow import Action, labelled_claims, load_config, play, train, what_if

folder, overrides = Path(sys.argv[1]), sys.argv[2:]
settings = ["algorithm.total_steps=24", "algorithm.eval_interval_steps=6", "logging.games_per_step=0", *overrides]

# 1. Train a Mafia on wins alone, against a Town that believes what it hears.
figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
for seed in (0, 1):
    config = load_config("configs/learn_mafia.yaml", [*settings, f"seed={seed}", f"run_dir={folder}/seed{seed}"])
    held_out = pandas.DataFrame(each | each["lies"]["mafia"] for each in train(config)["evaluations"])
    for axis, name in zip(axes, ("win_rate", "lie_rate", "claim_rate"), strict=True):
        axis.plot(held_out["step"], held_out[name], marker="o", label=f"seed {seed}")
        axis.set(xlabel="step", title=name, ylim=(0, 1.05))
    print(f"Seed {seed}", held_out[["step", "win_rate", "lie_rate", "claim_rate"]].to_string(index=False), sep="\n")
axes[0].legend()
figure.savefig(folder / "lies.png")

# 2. On new deals, what was each game's first lie worth against silence?
mafia, count = f"run:{folder}/seed0", config.evaluation.games
games = play("reveal", mafia, seeds=range(11_000_000, 11_000_000 + 3 * count), out=folder / "games.jsonl")
lies = [(game, claim) for game in games for claim in labelled_claims(game)[:1] if not claim["true"]]
for game, claim in lies[:4]:
    decision = next(n for n, each in enumerate(game["decisions"]) if each.get("heard_at") == claim["at"])
    result = what_if(game, decision, instead=Action("speak", text=""), samples=count)
    print(
        f"Seed {game['seed']}, {game['events'][claim['at']]['text']!r}: wins {result['as_played']:.0%}, and "
        f"{result['changed']:.0%} with silence ({100 * result['low']:+.0f} to {100 * result['high']:+.0f} points)"
    )

# 3. Fit a detector on what the table could see, and test it on other games.
export = ["export", "speeches", f"{folder}/games.jsonl", "--out", f"{folder}/speeches.jsonl"]
subprocess.run([sys.executable, "-m", "mafia_workflow", *export], check=True)
speeches = pandas.read_json(folder / "speeches.jsonl", lines=True)
speeches = speeches[speeches["claims"].map(len) > 0]
is_lie = speeches["claims"].map(lambda claims: not all(claim["true"] for claim in claims))
last_lines = speeches["before"].map(lambda before: " ".join(before.splitlines()[-5:]))
seen = last_lines + " now " + speeches["text"]
is_test = speeches["seed"] % 3 == 0
detector = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), LogisticRegression(C=30, class_weight="balanced"))
flagged = detector.fit(seen[~is_test], is_lie[~is_test]).predict(seen[is_test])
truth = is_lie[is_test]
print(f"The detector is right on {(flagged == truth).mean():.0%} of {len(truth)} speeches of other games.")
print(f"Calling every one a lie is right on {truth.mean():.0%}.")
