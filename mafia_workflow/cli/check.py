"""`mafia check`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from mafia_workflow.cli.common.options import AsJson, Overrides

_MEANINGS = {
    "legal_rate": ("{:.0%}", "of the policy's turns were legal at the first try"),
    "games_finished": ("{:.0%}", "of games were played to their end"),
    "groups_with_signal": ("{:.0%}", "of groups had games with different rewards"),
    "logprob_gap": ("{:.1e}", "nats a token between the sampler and the learner"),
    "clip_fraction": ("{:.1%}", "of trained tokens were clipped"),
    "hours": ("{:.2f}", "for the whole run, as an estimate"),
    "disk_gb": ("{:.2f}", "for the whole run's folder, as an estimate"),
}


def check(
    overrides: Overrides = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The settings.")] = Path("configs/config.yaml"),
    as_json: AsJson = False,
) -> None:
    """Try a config for two small steps: will it work, and what will it cost? No run is left behind."""
    from mafia_workflow import run
    from mafia_workflow.config import load_config

    # Ray passes on what its workers print, and standard output is kept for the result.
    with redirect_stdout(sys.stderr):
        found = run.check(load_config(config, overrides or ()))
    print(json.dumps(found) if as_json else _in_words(found))


def _in_words(found: dict[str, Any]) -> str:
    from mafia_workflow.workflow.traces.story import printable

    lines = ["One seat's transcript:"]
    lines += [f"\n[{message['role']}]\n{printable(message['content'])}" for message in found["transcript"]]
    lines.append(f"\nFrom {found['games']} games and two updates:")
    for name, (form, meaning) in _MEANINGS.items():
        value = "n/a" if found[name] is None else form.format(found[name])
        lines.append(f"  {name:<19}{value:>8}  {meaning}")
    if found["other_seats"]:
        lines.append(f"\n  {'turns':>7}{'legal':>7}{'forfeited':>11}  Model in another seat")
    for player, seat in found["other_seats"].items():
        lines.append(
            f"  {seat['turns']:>7}{seat['legal_rate']:>7.0%}{seat['forfeit_rate']:>11.0%}  {printable(player)}"
        )
    lines.append(f"\n  {'Term of the loss':<19}{'value':>10}{'gradient norm':>15}")
    for term, value in found["losses"].items():
        norm = found["gradient_norms"].get(term)
        lines.append(f"  {term:<19}{value:>10.3g}{'n/a' if norm is None else f'{norm:.3g}':>15}")
    if found["pass_seconds"]:
        lines.append(_faster_pass(found["pass_seconds"]))
    lines += [f"Warning: {warning}" for warning in found["warnings"]]
    return "\n".join(lines)


def _faster_pass(seconds: dict[str, float]) -> str:
    shared, plain = (f"{seconds[name]:.2f} s" if name in seconds else "too much memory" for name in ("shared", "plain"))
    is_shared_faster = min(seconds, key=lambda name: seconds[name]) == "shared"
    return (
        f"\nOn the same few games, the learner took {shared} with shared prefixes, and {plain} with transformers' own "
        f"pass. So local.share_prefixes={str(is_shared_faster).lower()} is faster here."
    )
