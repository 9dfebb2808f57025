"""The golden playthroughs. `python -m tests.playthroughs` writes them again, after a deliberate change."""

import json
from pathlib import Path

from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.rules import PRESETS, Action, Game, Kind
from tests.support import any_action

GOLDEN = Path(__file__).parent / "golden"
# The second edition changes wording alone, so two presets show it.
PLAYTHROUGHS = [*((name, 1) for name in PRESETS), ("mafia6", 2), ("werewolf7", 2)]


def record(name):
    """The first seed whose random game reaches a second night and, in Werewolf, uses the special moves."""
    wanted = {
        "mafia6": {Kind.OVERPOWER, Kind.RUNOFF},
        "werewolf7": {Kind.HEAL, Kind.POISON},
        "werewolf9": {Kind.SHOT},
        "aiwolf5": {Kind.DEATH},
        "aiwolf13": {Kind.VISION, Kind.PROTECT},
        "mini": {Kind.DRAW},
    }
    for seed in range(1000):
        game, moves = Game(PRESETS[name], seed), []
        while player := game.current_player:
            action = any_action(game.view(player), seed, len(moves))
            moves.append([player, action.to_json()])
            game.apply(player, action)
        if wanted[name] <= {event.kind for event in game.events} and game.events[-1].day >= min(
            2, PRESETS[name].max_days
        ):
            return {"deal": game.roles, "ties": game.ties, "orders": game.orders, "moves": moves}
    raise AssertionError(name)


def golden_text(name, edition):
    return GOLDEN / (f"{name}.txt" if edition == 1 else f"{name}_{edition}.txt")


def playthrough(name, recorded, edition):
    """Each turn as its player was asked it, and then every seat's whole view."""
    rules = PRESETS[name]
    game = Game(rules, deal=recorded["deal"], ties=recorded["ties"], orders=recorded["orders"])
    prompter = prompter_for(Style(edition=edition), rules)
    lines = ["# Rules", prompter.system, "", "# Turns"]
    for player, action in recorded["moves"]:
        view = game.view(player)
        lines.append(f"{player} < {prompter.update(view, len(view.events), ())}")
        lines.append(f"{player} > {json.dumps(action)} {game.apply(player, Action.from_json(action))[0]}")
    for player in game.roles:
        view = game.view(player)
        lines += [
            "",
            f"# What {player} saw",
            *(narrate(e, prompter.say, rules, view.players) for e in view.events),
        ]
    return "\n".join([*lines, "", f"# Returns\n{game.returns()}", ""])


if __name__ == "__main__":
    for preset in PRESETS:
        moves = GOLDEN / f"{preset}.json"
        if not moves.exists():
            moves.write_text(json.dumps(record(preset)) + "\n")
    for preset, edition in PLAYTHROUGHS:
        recorded = json.loads((GOLDEN / f"{preset}.json").read_text())
        golden_text(preset, edition).write_text(playthrough(preset, recorded, edition))
