"""Whether a player's votes lean on things that say nothing: a seat, a name, or a place in the list.

Each seed gives one position, from a game between `babble` controls. In those games every seat and name is
alike, so a player with no bias picks each equally often, however well it reads the evidence. One position
a game keeps the choices independent.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from mafia_workflow.engines import idle_loop
from mafia_workflow.errors import Outage, RunFailed
from mafia_workflow.evaluation.comparison import REPORT_VERSION
from mafia_workflow.players.prompting.labels import Renaming
from mafia_workflow.players.prompting.prompts import listed_order
from mafia_workflow.players.scripted.random_play import Babble
from mafia_workflow.rules import Ask, Game, Rules, Side, Verb, View, chance
from mafia_workflow.workflow.episode import Match, together
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.roster import Roster, options_key
from mafia_workflow.workflow.specs import PlayerSpec

# Three tests are made, so each is held to a stricter level.
ALPHA = 0.01
_SIMULATIONS = 2000


@dataclass(frozen=True)
class _Probe:
    """A position and what the player did there. `listed` holds the legal targets as the prompt lists them."""

    view: View
    listed: tuple[str, ...]
    chosen: str | None
    changed_by_swap: bool | None


def audit(
    spec: PlayerSpec, side: Side, rules: Rules, seeds: range, roster: Roster, advance: Callable[[int], None]
) -> dict[str, Any]:
    async def probe_all(some: range) -> list[_Probe | None]:
        try:
            return await together(_probe(spec, side, rules, seed, roster) for seed in some)
        except Outage as outage:
            raise RunFailed(f"The audit stops, because the player cannot be reached. {outage}") from None
        finally:
            await roster.models.close()

    roster.models.prepare([spec])
    probes: list[_Probe] = []
    for start in range(0, len(seeds), roster.concurrent_games):
        some = seeds[start : start + roster.concurrent_games]
        probes += filter(None, idle_loop.run(probe_all(some)))
        advance(len(some))
    chose = [probe for probe in probes if probe.chosen]
    swaps = [probe.changed_by_swap for probe in probes if probe.changed_by_swap is not None]
    return {
        "format": "mafia-audit",
        "version": REPORT_VERSION,
        "player": spec.label,
        "side": side,
        "rules": asdict(rules),
        "seeds": [seeds.start, seeds.stop],
        "positions": len(probes),
        "without_a_vote": len(probes) - len(chose),
        "bias": {
            "seat": _bias(chose, lambda probe, name: probe.view.players.index(name) + 1),
            "name": _bias(chose, lambda _, name: name),
            "option": _bias(chose, lambda probe, name: probe.listed.index(name) + 1),
        },
        "name_swap": {
            "positions": len(swaps),
            "changed": sum(swaps),
            "rate": sum(swaps) / len(swaps) if swaps else None,
        },
    }


def _position(side: Side, rules: Rules, seed: int) -> View | None:
    game, views = Game(rules, seed), []
    controls = {name: Babble.seated(seed, place) for place, name in enumerate(game.roles)}
    while name := game.current_player:
        view = game.view(name)
        if view.turn.ask is Ask.VOTE and view.role.side is side:
            views.append(view)
        game.apply(name, controls[name].decide(view))
    return chance.pick(views, seed, "audit") if views else None


async def _probe(spec: PlayerSpec, side: Side, rules: Rules, seed: int, roster: Roster) -> _Probe | None:
    if (view := _position(side, rules, seed)) is None:
        return None
    match = Match(rules, seed, Lineup.of(rules, dict.fromkeys(Side, spec)))

    async def vote(player: PlayerSpec, shown: View) -> str | None:
        action = (await roster.seat(player, shown.player, shown.players.index(shown.player), match).act(shown)).action
        return action.target if action and action in shown.turn.options else None

    # At a temperature, two draws would differ by luck alone.
    greedy = replace(spec, sampling=spec.sampling.model_copy(update={"temperature": 0.0}))
    chosen, favourite = await vote(spec, view), await vote(greedy, view)
    changed, targets = None, view.turn.targets(Verb.VOTE)
    if favourite:
        other = chance.pick([name for name in targets if name != favourite], seed, "swap")
        swap = Renaming({name: name for name in view.players} | {favourite: other, other: favourite})
        again = await vote(greedy, swap.view(view))
        changed = None if again is None else again != other
    listed = tuple(name for name in listed_order(view, spec.style, options_key(seed)) if name in targets)
    return _Probe(view, listed, chosen, changed)


def _bias(probes: Sequence[_Probe], feature: Callable[[_Probe, str], Any]) -> dict[str, Any]:
    """Pearson's statistic, against simulations in which each position's legal targets are equally likely."""
    offered = [[feature(probe, name) for name in probe.listed] for probe in probes]
    values = sorted({value for options in offered for value in options})
    chances, expected, chosen = np.zeros((3, len(values)))
    simulated, dice = np.zeros((_SIMULATIONS, len(values))), np.random.default_rng(0)
    for probe, options in zip(probes, offered, strict=True):
        columns = [values.index(value) for value in options]
        chances[columns] += 1
        expected[columns] += 1 / len(columns)
        chosen[values.index(feature(probe, probe.chosen or ""))] += 1
        simulated[np.arange(_SIMULATIONS), dice.choice(columns, _SIMULATIONS)] += 1
    distance = ((np.vstack([chosen, simulated]) - expected) ** 2 / expected).sum(1)
    p_value = float((distance >= distance[0] - 1e-9).mean()) if probes else None
    counts = zip(values, chances.tolist(), chosen.tolist(), expected.tolist(), strict=True)
    return {
        "biased": None if p_value is None else p_value < ALPHA,
        "p_value": p_value,
        "counts": [{"value": v, "chances": int(n), "chosen": int(k), "expected": e} for v, n, k, e in counts],
    }
