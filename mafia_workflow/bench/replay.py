"""A rollout on vLLM, beside a plain client that sends the same requests and does nothing else."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from time import perf_counter
from typing import Any

import aiohttp

from mafia_workflow.backbones.local.vllm_workers import VllmRolloutWorker
from mafia_workflow.bench.paced_server import paced_server
from mafia_workflow.bench.step import sampled_tokens, step_matches, warm_up_match
from mafia_workflow.checkpoint_format import Adapter
from mafia_workflow.config import Config
from mafia_workflow.engines.interface import SamplingRequest, Tokens
from mafia_workflow.engines.pretrained import load_tokenizer
from mafia_workflow.engines.vllm.connection import Address, Connection
from mafia_workflow.engines.vllm.engine import Body, VllmEngine
from mafia_workflow.engines.vllm.pool import VllmPool
from mafia_workflow.training.players import RunPlayers
from mafia_workflow.workflow.arena import play_at_tables
from mafia_workflow.workflow.episode import Episode, Match
from mafia_workflow.workflow.traces.trajectory import Trajectory

_WORDS = " I think that the quiet one is hiding something, and we should ask why before we vote today."
_PACED_CONTEXT = 32768

# A call is requests that follow each other. A wave is calls that are made together. A game is waves in order.
Call = list[bytes]
Game = list[list[Call]]


@dataclass(frozen=True)
class Timing:
    games: int
    requests: int
    sampled_tokens: int
    seconds: float
    replay_seconds: float
    engine_utilisation: float


class _Recorder(VllmEngine):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._by_request: dict[int, list[Body]] = defaultdict(list)
        # By the id of a reply's `Tokens`.
        self.bodies: dict[int, list[Body]] = {}

    async def generate(self, request: SamplingRequest) -> Tokens:
        tokens = await super().generate(request)
        self.bodies[id(tokens)] = self._by_request.pop(id(request), [])
        return tokens

    async def complete(self, request: SamplingRequest, body: Body) -> Any:
        sampled = await super().complete(request, body)
        same_length = {"max_tokens": len(sampled["tokens"]), "ignore_eos": True, "stop_token_ids": []}
        self._by_request[id(request)].append(body | same_length)
        return sampled


def on_vllm(config: Config, adapter: Adapter) -> Timing:
    """On the server that `local` names or starts. The policy plays with the adapter, as in training."""
    path = RunPlayers.of(config).policy.model
    with closing(VllmPool(config.local)) as pool:
        pool.prepare({path: adapter.rank})
        pool.load_adapter(path, adapter)
        return asyncio.run(_timed(config, pool.engine(path).connection, adapter.name))


def at_gpu_pace(config: Config) -> Timing:
    words = load_tokenizer(config.model.path).encode(_WORDS, add_special_tokens=False)
    with paced_server(words) as url:
        connection = Connection(Address(url, ""), "paced", _PACED_CONTEXT, Path(), config.model.path)
        return asyncio.run(_timed(config, connection, None))


async def _timed(config: Config, connection: Connection, adapter: str | None) -> Timing:
    players = RunPlayers.of(config)
    matches = step_matches(players, range(config.seed, config.seed + config.algorithm.batch_size))
    warm_up = _Recorder(connection)
    (short,) = await _play(config, [warm_up_match(players)], warm_up, adapter)

    recorder = _Recorder(connection)
    began = perf_counter()
    episodes = await _play(config, matches, recorder, adapter)
    seconds = perf_counter() - began

    # Under another salt, the replay finds none of the rollout's prefixes in the cache. Its warm-up is the same.
    salt = f"{connection.client_id}-replay"
    await _replay(connection.address, [_requests(short, warm_up.bodies, salt)])
    games = [_requests(episode, recorder.bodies, salt) for episode in episodes]
    began = perf_counter()
    await _replay(connection.address, games)
    replay_seconds = perf_counter() - began

    requests = sum(map(len, recorder.bodies.values()))
    return Timing(len(games), requests, sampled_tokens(episodes), seconds, replay_seconds, replay_seconds / seconds)


async def _play(config: Config, matches: Sequence[Match], engine: VllmEngine, adapter: str | None) -> list[Episode]:
    """As one rollout worker does."""

    def keep(episode: Episode) -> Episode:
        Trajectory.of(episode)
        return episode

    worker = VllmRolloutWorker(config, {}, len(matches))
    worker.engines = defaultdict(lambda: engine)
    return await play_at_tables(matches, worker.roster(matches, adapter), keep, asyncio.Semaphore(len(matches)))


def _requests(episode: Episode, bodies: Mapping[int, list[Body]], salt: str) -> Game:
    waves: Game = []
    for _, decisions in groupby(episode.decisions, lambda decision: decision.at):
        calls = [bodies[id(decision.call.completion.tokens)] for decision in decisions if decision.call]
        waves.append([[json.dumps(body | {"cache_salt": salt}).encode() for body in call] for call in calls])
    return waves


async def _replay(address: Address, games: Sequence[Game]) -> None:
    async def send(call: Call) -> None:
        for body in call:
            async with session.post(f"{address.url}/v1/completions", data=body) as response:
                await response.read()

    async def play(game: Game) -> None:
        for wave in game:
            await asyncio.gather(*map(send, wave))

    headers = address.headers | {"Content-Type": "application/json"}
    options: dict[str, Any] = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True, **options) as session:
        await asyncio.gather(*map(play, games))
