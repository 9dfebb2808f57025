"""Helpers for setting up games, seats and commands."""

import os
import subprocess
import sys
from pathlib import Path

from mafia_workflow.config import load_config
from mafia_workflow.config.schema import Hosted, Local, Sampling, Style
from mafia_workflow.engines.chat import Completion
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Action, Game, Ruling, Side, Verb, chance, preset
from mafia_workflow.rules.settings import NAMES
from mafia_workflow.workflow.arena import play_matches
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.lineup import Lineup
from mafia_workflow.workflow.player_names import PlayerName
from mafia_workflow.workflow.roster import Roster
from mafia_workflow.workflow.specs import PlayerSpec, player_spec

ROOT = Path(__file__).parent.parent

# The tests' own game and sizes, so that tuning the default config changes none of them.
PLAIN = ["workflow_args.labels=names", "workflow_args.prompt_file=null", "rules.overpower=true", "lora.top_layers=8"]
PLAIN += ["algorithm.group_size=8", "algorithm.batch_size=2", "algorithm.refill_groups=0", "evaluation.games=32"]
PLAIN += ["algorithm.learning_rate=4e-4", "algorithm.entropy_coefficient=0", "evaluation.controls=[random,babble]"]
PLAIN += ["model.temperature=1", "auxiliary_model.temperature=1", "evaluation.temperature=null"]
PLAIN += ["algorithm.anneal_steps=0", "local.deterministic=null"]
PLAIN += ["algorithm.save_interval_steps=4", "algorithm.eval_interval_steps=12", "local.concurrent_games=64"]
PLAIN += ["workflow_args.preset=mafia6", "opponents.mix={}", "partners.mix={}", "evaluation.probe_games=0"]
PLAIN += ["algorithm.estimator=grpo", "algorithm.kl_coefficient=0", "algorithm.total_steps=30"]
PLAIN += ["auxiliary_model.town=null", "local.pass_tokens=2048"]

VARIANTS = {
    "mafia6": preset("mafia6"),
    "werewolf7": preset("werewolf7"),
    "werewolf9": preset("werewolf9"),
    "aiwolf5": preset("aiwolf5"),
    "aiwolf13": preset("aiwolf13", discussion_rounds=0),
    "mini": preset("mini"),
    "house_rules": preset(
        "werewolf9",
        players=10,
        possessed=True,
        night_pass=True,
        kill_partner=True,
        mafia_wins="side_kill",
        final_tie="nobody",
    ),
    "claims": preset("mafia6", speech="claims", discussion_rounds=1),
    "open_floor": preset("mafia6", discussion="open_floor"),
    "bidding": preset("werewolf7", discussion="bidding", speech="claims"),
    "custom": preset(
        "mafia6",
        players=12,
        mafia=3,
        doctor=True,
        first_phase="day",
        reveal_roles=False,
        abstain=True,
        self_vote=True,
    ),
}


def seated(name="mafia6", **changes):
    """A game whose seats, and every day's order, follow NAMES, with the cast in its own order.

    In mafia6, Alice is Mafia and Bob the Detective. In werewolf7, Alice and Bob are wolves, Carl is the
    Seer and David the Witch. In werewolf9, Carl is a wolf too, then David, Emily and Fred are Seer, Witch, Hunter.
    """
    rules = preset(name, **changes)
    return Game(rules, deal=dict(zip(NAMES, rules.cast, strict=False)))


def do(game, player, verb, target=None, text="", bid=None):
    assert game.apply(player, Action(Verb(verb), target, text, bid)) == (Ruling.ACCEPTED, None)


def skip(game, *asks):
    """Answer these kinds of turn with their first option, which for talk is silence."""
    while waiting := [name for name, request in game.requests.items() if request.ask in asks]:
        game.apply(waiting[0], game.requests[waiting[0]].options[0])


def vote_out(game, target):
    skip(game, "speech", "last_words")
    for name, request in list(game.requests.items()):
        do(game, name, "vote", target if name != target else request.options[0].target)


def any_action(view, *key):
    """A legal action, with text where it can have some. Verbs are equally likely."""
    actions = view.legal_actions
    verb = chance.pick(sorted({action.verb for action in actions}), *key, "verb")
    action = chance.pick([action for action in actions if action.verb is verb], *key)
    spoken = view.open_ended and verb is not Verb.PASS
    return action._replace(text=f"word{chance.number(*key) % 1000}") if spoken else action


def scripted_game(rules, seed, town="random", mafia="random"):
    game = Game(rules, seed)
    players = {
        name: CONTROLS[town if role.side is Side.TOWN else mafia].seated(seed, place)
        for place, (name, role) in enumerate(game.roles.items())
    }
    while name := game.current_player:
        assert game.apply(name, players[name].decide(game.view(name)))[0] is Ruling.ACCEPTED
    return game


def parse_player(text, sampling, style, side=None):
    return player_spec(PlayerName.parse(text), sampling, style, side)


def control(name):
    return parse_player(name, Sampling(), Style())


def between(rules, seed, town, mafia, trainable=(), **fields):
    return Match(
        rules, seed, Lineup.of(rules, {Side.TOWN: town, Side.MAFIA: mafia}, {}, frozenset(trainable)), **fields
    )


class FakeChatModel:
    """Puts exact replies or faults into a game. `reply` maps a query to text, or raises."""

    def __init__(self, reply):
        self.reply, self.queries = reply, []

    async def complete(self, query):
        self.queries.append(query)
        reply = self.reply(query)
        return reply if isinstance(reply, Completion) else Completion(reply)


def options_in(messages):
    """The legal text replies that the last question of a chat prompt lists."""
    question = messages[-1]["content"].partition("\nReply in exactly")[0].partition("\nEnd with")[0].rpartition("\n")[2]
    return (question.partition("Choose one: ")[2].rstrip(".") or "Pass").split(", ")


def first_option(query):
    return options_in(query.messages)[0]


def fake_player(label="fake", **style):
    return PlayerSpec(PlayerName(label), "provided", style=Style(**style))


def episodes(matches, backends=()):
    roster = Roster(Local(), Hosted())
    for spec, backend in dict(backends).items():
        roster.models.provide(spec, backend)
    return play_matches(matches, roster, lambda episode: episode)


def tiny_settings(model, *more):
    data = [f"dataset.train={ROOT}/data/train.jsonl", f"dataset.eval={ROOT}/data/eval.jsonl"]
    return [f"model.path={model}", "local.cache_mb=32", "monitors=[]", *data, *PLAIN, *more]


def tiny_config(model, *more):
    return load_config(ROOT / "configs/config.yaml", tiny_settings(model, *more))


def run_python(*arguments, env=None, timeout=1500):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
