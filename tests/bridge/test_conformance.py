"""One suite for every preset and discussion style, in process and over a real WebSocket."""

import asyncio
import itertools

import pytest
from openenv.core.generic_client import GenericEnvClient

from mafia_workflow.rules import PRESETS, Game, Kind, chance, preset
from openenv_bridge import MafiaAction, MafiaEnv, MafiaEnvironment

GAMES = [
    {"preset": name, "discussion": discussion, "speech": "free" if number % 2 else "claims"}
    for number, (name, discussion) in enumerate(itertools.product(PRESETS, ("scheduled", "open_floor", "bidding")))
]
GAMES.append({"players": 10, "mafia": 2, "doctor": True, "first_phase": "day", "abstain": True, "reveal_roles": False})


def choose(observation, *key):
    """A legal action, or now and then an illegal one."""
    if chance.uniform(*key, "errs") < 0.1:
        return MafiaAction(verb="vote", target="Nobody")
    actions = observation.legal_actions
    verb = chance.pick(sorted({action.verb for action in actions}), *key, "verb")
    return chance.pick([action for action in actions if action.verb == verb], *key)


def transcript(reset, step, seed, **options):
    observations = [reset(seed=seed, **options)]
    while not observations[-1].done:
        assert len(observations) < 3000
        observations.append(step(choose(observations[-1], seed, len(observations))))
    return observations


def in_process(seed, **options):
    environment = MafiaEnvironment()
    return transcript(environment.reset, environment.step, seed, **options)


def conforms(observations, seed, options):
    roles = Game(
        preset(options.get("preset", "mafia6"), **{k: v for k, v in options.items() if k != "preset"}), seed
    ).roles
    *playing, last = observations
    for seen in playing:
        me = seen.current_player
        assert (seen.role, seen.reward, set(seen.rewards.values()), seen.outcome) == (roles[me], 0, {0}, None)
        assert seen.legal_actions
        assert me in seen.alive or seen.ask in ("last_words", "shoot")
        assert all(event.audience is None or me in event.audience for event in seen.events)
        assert [event.player for event in seen.events if event.kind is Kind.ROLE] == [me]
        assert all(event.player == me for event in seen.events if event.kind in (Kind.CHECK, Kind.HEAL, Kind.POISON))
        assert roles[me].side == "mafia" or not any(event.kind in (Kind.TALK, Kind.KILL) for event in seen.events)
        assert all(
            e.text == "No player has that name." or "cannot vote" in e.text
            for e in seen.events
            if e.kind is Kind.WARNING
        )
    assert (last.current_player, last.role, last.legal_actions) == (None, None, [])
    assert {event.audience for event in last.events} == {None}
    wins = {
        name: 0 if last.outcome == "draw" else 1 if role.side == last.outcome else -1 for name, role in roles.items()
    }
    assert last.rewards == wins
    assert last.reward == wins[playing[-1].current_player]


@pytest.mark.parametrize("options", GAMES, ids=lambda options: "-".join(map(str, options.values())))
def test_a_game_conforms_and_is_the_same_in_process_and_over_the_wire(url, options):
    local = in_process(1, **options)
    with MafiaEnv(url).sync() as client:
        remote = transcript(
            lambda **o: client.reset(**o).observation, lambda a: client.step(a).observation, 1, **options
        )
        assert client.state().step_count == len(remote) - 1
    conforms(local, 1, options)
    assert remote == local
    other = in_process(2, **options)
    conforms(other, 2, options)
    assert other != local


def test_64_games_run_at_once_through_the_generic_client_without_mixing(url):
    options = {"discussion_rounds": 1}

    async def play(seed, everyone_has_begun):
        async with GenericEnvClient(url) as client:
            result = await client.reset(seed=seed, **options)
            await everyone_has_begun.wait()
            while not result.done:
                result = await client.step(result.observation["legal_actions"][-1])
            return result.observation

    async def play_all():
        barrier = asyncio.Barrier(64)
        return await asyncio.gather(*(play(seed, barrier) for seed in range(64)))

    for seed, remote in enumerate(asyncio.run(play_all())):
        environment = MafiaEnvironment()
        local = environment.reset(seed=seed, **options)
        while not local.done:
            local = environment.step(local.legal_actions[-1])
        assert remote == local.model_dump(mode="json", exclude={"reward", "done"})
