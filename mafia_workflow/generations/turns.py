"""The loop around `train`, and the figures of each player."""

import json
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mafia_workflow.config import parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.files import write_whole
from mafia_workflow.generations.chart import chart
from mafia_workflow.generations.settings import Player, next_settings
from mafia_workflow.rules import Side
from mafia_workflow.run import has_finished, train
from mafia_workflow.training.plan import Plan
from mafia_workflow.workflow.player_names import PlayerName, run_and_step
from mafia_workflow.workflow.specs import player_spec

log = logging.getLogger(__name__)


def exploit(
    target: str, side: Side | None, generations: int, out: Path | None, overrides: Sequence[str]
) -> dict[str, Any]:
    """Train an opponent on this side, and then both sides in turn. Returns what `mafia exploit --json` prints.

    A generation has one player of each side. The target is one half of the first.
    """
    players = [_target(target, side)]
    out = out or Path(f"{players[0].run_dir.resolve()}-exploit")
    rows = [_names(players[0]) | {"worst": _worst(players[0])}]
    for turn in range(1, 2 * generations):
        player = Player(players[-1].side.other, turn // 2 + 1, out, step=0)
        if turn > 1:
            player = replace(player, run_dir=Path(f"{out}-{player.side}-{player.generation}"))
        config = next_settings(players, player.run_dir, overrides)
        if has_finished(Plan.of(config)):
            log.info("%s finished before, in %s.", player.label, player.run_dir)
        else:
            log.info("Training %s against %s, in %s.", player.label, players[-1].label, player.run_dir)
            train(config)
        player = replace(player, step=config.last_step)
        rows.append(_names(player) | _results(player, players[-1]))
        players.append(player)
    path = players[-1].run_dir / "generations.svg"
    write_whole(path, chart(rows))
    return rows[-1] | {"probes": _summary(players[-1]).get("probes"), "generations": rows, "chart": str(path)}


def _target(text: str, opponents_side: Side | None) -> Player:
    folder, _ = run_and_step(text)
    run = parse_config(folder / "config.yaml")
    if opponents_side is None and len(run.trainable_sides) > 1:
        raise BadInput(f"{folder} was trained on both sides. Say which the opponent takes, with --side.")
    label = player_spec(PlayerName(text, "run"), run.model.sampling, run.workflow_args.style).label
    _, step = run_and_step(label.removeprefix("run:"))
    return Player(opponents_side.other if opponents_side else run.trainable_sides[0], 1, folder, step or 0)


def _names(player: Player) -> dict[str, Any]:
    names = {"label": player.label, "player": player.name, "run_dir": str(player.run_dir)}
    return names | {"side": player.side, "generation": player.generation}


def _results(player: Player, rival: Player) -> dict[str, Any]:
    summary = _summary(player)
    first, last = summary["evaluations"][0], summary["evaluations"][-1]
    return {
        "target": rival.name,
        "against": rival.label,
        **{name: last[name] for name in ("win_rate", "low", "high", "games")},
        "before": first["win_rate"],
        "training_games": summary["training_games"],
        "controls": {each["player"]: each["win_rate"] for each in summary["controls"]},
        "worst": _worst(player),
    }


def _worst(player: Player) -> dict[str, Any] | None:
    """Its worst case, if its run's probes were of these weights."""
    probes = _summary(player).get("probes", {})
    is_probed = probes.get("player", "").endswith(f"@{player.step}")
    return next((worst for worst in probes.get("worst", ()) if is_probed and worst["side"] == player.side), None)


def _summary(player: Player) -> dict[str, Any]:
    path = player.run_dir / "summary.json"
    return json.loads(path.read_bytes()) if path.exists() else {}
