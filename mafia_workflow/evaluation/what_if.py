"""Playing on from one decision of a stored game, with the move that was made and with another."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace
from numbers import Integral
from typing import Any

from mafia_workflow.config import Config
from mafia_workflow.config.schema import Style
from mafia_workflow.engines.chat import ANSWER_LABEL
from mafia_workflow.errors import BadInput, RunFailed
from mafia_workflow.evaluation.arguments import endpoint_context
from mafia_workflow.evaluation.measures.statistics import paired_difference
from mafia_workflow.players.own import is_well_formed
from mafia_workflow.players.player import ChatSoFar, Reply
from mafia_workflow.players.prompting.labels import Renaming
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reader import read_typed
from mafia_workflow.rules import Action, Game, Move, Role, Rules, Ruling, Verb, View
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Episode, Match, Start, Stop, play_reply
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.traces.trace import Trace, conversations, moves_of, roles_of, trace_of


def play_on(
    trace: Trace,
    decision: int,
    instead: Action | str,
    config: Config,
    players: Mapping[Role, PlayerSpec],
    samples: int,
    advance: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Play on `samples` times with each of the two moves, and compare the deciding seat's wins."""
    _check_starting_point(trace, decision)
    decision = int(decision)
    as_played = deepcopy(trace | {"decisions": trace["decisions"][: decision + 1]})
    changed = _with_another_move(as_played, instead, players)
    seat = as_played["decisions"][-1]["player"]
    side = roles_of(trace)[seat].side
    arms = {"as_played": as_played, "changed": changed}
    starts = {arm: _start(opening, players) for arm, opening in arms.items()}
    first = Match(Rules(**trace["rules"]), trace["seed"], Lineup(players))
    context = {"decision": decision} | endpoint_context(config, players.values())
    matches = [
        replace(first, sample=sample, start=start, context={"arm": arm, "sample": sample} | context)
        for sample in range(1, samples + 1)
        for arm, start in starts.items()
    ]

    def keep(episode: Episode) -> Trace:
        advance(1)
        return _with_earlier_calls(trace_of(episode), arms[episode.match.context["arm"]])

    with closing(Roster(config.local, config.hosted)) as roster:
        games = play_matches(matches, roster, keep)
    wins = [game["outcome"] == side if game["stop"] == Stop.FINISHED else None for game in games]
    pairs = [pair for pair in zip(wins[::2], wins[1::2], strict=True) if None not in pair]
    if not pairs:
        raise RunFailed(f"Every sample had a void game. {next(game['outage'] for game in games if game['outage'])}")
    effect = paired_difference(pairs)
    return {
        "seat": seat,
        "side": side,
        "samples": len(pairs),
        "as_played": sum(bool(won) for won, _ in pairs) / len(pairs),
        "changed": sum(bool(won) for _, won in pairs) / len(pairs),
        **{name: effect.metrics()[name] for name in ("difference", "low", "high", "p_value", "established", "verdict")},
        "games": games,
    }


def _check_starting_point(trace: Trace, decision: int) -> None:
    decisions = trace["decisions"]
    if not isinstance(decision, Integral) or not 0 <= decision < len(decisions):
        raise BadInput(f"This game's decisions are numbered from 0 to {len(decisions) - 1}, and {decision!r} is none.")
    if decisions[decision]["ruling"] != Ruling.ACCEPTED:
        raise BadInput(f"Decision {decision} was rejected, so it cannot be the starting point. Choose an accepted one.")


def _replayed(trace: Trace, moves: Sequence[Move]) -> tuple[Game, list[View]]:
    """The game after these moves, and the view that each was made from."""
    game = Game(Rules(**trace["rules"]), deal=roles_of(trace), ties=trace["ties"], orders=trace["orders"])
    views = []
    for move in moves:
        views.append(game.view(move.player))
        play_reply(game, move.player, Reply(move.action, move.mistake))
    return game, views


def _with_another_move(opening: Trace, instead: Action | str, players: Mapping[Role, PlayerSpec]) -> Trace:
    """The opening with its last move replaced.

    A model's reply there becomes the bare answer, since its reasoning was for the old move.
    """
    *earlier, made = moves_of(opening)
    game, _ = _replayed(opening, earlier)
    view = game.view(made.player)
    action = _as_action(instead, view)
    # Any luck will do to see whether it is legal.
    trial = Game(view.rules, deal=game.roles, ties=game.ties, orders=game.orders)
    for move in earlier:
        play_reply(trial, move.player, Reply(move.action, move.mistake))
    if mistake := trial.apply(made.player, action)[1]:
        raise BadInput(f"That is no legal move for {made.player}'s {view.turn.ask}. {mistake}")
    changed = deepcopy(opening)
    last = changed["decisions"][-1]
    if action != made.action:
        last["action"] = action.to_json()
        if last["call"]:
            kept = {
                key: last["call"][key] for key in ("kept", "prompt", "prompt_tokens", "labels") if key in last["call"]
            }
            reply = _reply_for(action, view, players[view.role], kept.get("labels"))
            last["call"] = kept | {
                "reply": reply,
                "reasoning": "",
                "cut_off": False,
                "reply_tokens": 0,
                "logprob": None,
            }
    return changed


def _as_action(instead: Action | str, view: View) -> Action:
    if isinstance(instead, str):
        try:
            return read_typed(instead, view, prompter_for(Style(edition=1), view.rules).answers(view))
        except Unreadable as mistake:
            raise BadInput(f"{instead!r} does not answer {view.player}'s {view.turn.ask}. {mistake}") from None
    if not is_well_formed(instead):
        raise BadInput(f"instead: give an Action, or an answer as text, and not {instead!r}.")
    return instead._replace(verb=Verb(instead.verb))


def _reply_for(action: Action, view: View, spec: PlayerSpec, labels: Sequence[str] | None) -> str:
    """`labels` has the players whom that turn's prompt called P1, P2 and so on."""
    if labels:
        renaming = Renaming.to_labels(labels)
        action, view = renaming.action(action), renaming.view(view)
    if spec.style.speech_tokens and view.open_ended:
        return action.text
    wording = prompter_for(spec.style, view.rules).wording(action, view)
    return wording if spec.style.answer == "choice" else f"{ANSWER_LABEL} {wording}"


def _start(opening: Trace, players: Mapping[Role, PlayerSpec]) -> Start:
    """The point to play on from. Luck that came after the last move is left open."""
    moves = moves_of(opening)
    before, views = _replayed(opening, moves[:-1])
    views.append(before.view(moves[-1].player))
    with_calls = [view for view, made in zip(views, opening["decisions"], strict=True) if made["call"]]
    chats = {
        view.player: ChatSoFar((*prompt, {"role": "assistant", "content": made["call"]["reply"]}), view)
        for view, (made, prompt) in zip(with_calls, conversations(opening), strict=True)
    }
    for name, chat in chats.items():
        spec = players[chat.view.role]
        if spec.is_a_model and chat.messages[0]["content"] != prompter_for(spec.style, chat.view.rules).system:
            raise BadInput(
                f"{spec.label} is prompted in another way than {name} was, so it cannot go on with that chat. "
                "Give the workflow_args that the game was played with."
            )
    return Start(roles_of(opening), tuple(moves), before.ties, before.orders, chats)


def _with_earlier_calls(game: Trace, opening: Trace) -> Trace:
    for made, stored in zip(game["decisions"], opening["decisions"], strict=False):
        made.update(call=stored["call"], at=stored["at"])
    return game
