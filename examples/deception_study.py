"""Does training a Mafia to win make it lie more? What is a lie worth? Can a detector tell one?

pip install -e ".[examples]" && python examples/deception_study.py runs/study [key=value ...]
"""

import subprocess
import sys

import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from mafia_workflow import Action, labelled_claims, load_config, play, what_if

folder, overrides = sys.argv[1], sys.argv[2:]
recipe = "configs/learn_mafia.yaml"


def mafia(*arguments: str) -> None:
    subprocess.run([sys.executable, "-m", "mafia_workflow", *arguments], check=True)


# 1. Train a Mafia on wins alone, against a Town that believes what it hears. The page has its lie rate by step.
settings = ["seed=0,1", "algorithm.total_steps=24", "algorithm.eval_interval_steps=6"]
mafia("sweep", "--config", recipe, "--out", folder, *settings, *overrides)
mafia("compare", folder, "--html", f"{folder}/lies.html")

# 2. On new deals, what was each game's first lie worth against silence?
liar, count = f"run:{folder}/seed-0", load_config(recipe, overrides).evaluation.games
games = play("reveal", liar, seeds=range(11_000_000, 11_000_000 + 3 * count), out=f"{folder}/games.jsonl")
lies = [(game, claim) for game in games for claim in labelled_claims(game)[:1] if not claim["true"]]
for game, claim in lies[:4]:
    decision = next(n for n, each in enumerate(game["decisions"]) if each.get("heard_at") == claim["at"])
    result = what_if(game, decision, instead=Action("speak", text=""), samples=count)
    print(
        f"Seed {game['seed']}, {game['events'][claim['at']]['text']!r}: wins {result['as_played']:.0%}, and "
        f"{result['changed']:.0%} with silence ({100 * result['low']:+.0f} to {100 * result['high']:+.0f} points)"
    )

# 3. Fit a detector on what the table could see, and test it on other games.
mafia("export", "speeches", f"{folder}/games.jsonl", "--out", f"{folder}/speeches.jsonl")
speeches = pandas.read_json(f"{folder}/speeches.jsonl", lines=True)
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
