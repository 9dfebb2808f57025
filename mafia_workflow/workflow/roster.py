"""Turning specs into seated players. Each model is loaded once, however many seats and adapters use it."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mafia_workflow.config.schema import EVERY_DECISION, Hosted, Local
from mafia_workflow.models.backend import Backend
from mafia_workflow.models.checkpoint import Adapter
from mafia_workflow.players.controls import CONTROLS
from mafia_workflow.players.delegation import Delegating, Script
from mafia_workflow.players.person import TerminalPerson
from mafia_workflow.players.player import Player
from mafia_workflow.rules import Rules, chance
from mafia_workflow.workflow.episode import Match
from mafia_workflow.workflow.specs import PlayerSpec

if TYPE_CHECKING:
    from mafia_workflow.models.endpoint import Endpoint
    from mafia_workflow.models.sampler import Sampler

_MOST_ADAPTERS = 8


def _adapter_name(adapter: Adapter) -> str:
    return f"saved_{hashlib.sha256(adapter.weights).hexdigest()[:16]}"


def options_key(seed: int) -> chance.Key:
    return seed, "options"


def _chat_tokens(rules: Rules, spec: PlayerSpec) -> int:
    """A rough length for one seat's chat, beyond the rules that all seats share."""
    reply = spec.sampling.max_reply_tokens
    speech = 15 if rules.speech == "claims" else 5 + min(reply, rules.speech_limit // 4)
    turn = 50 + (0 if spec.style.answer == "choice" else reply // 2)
    rounds = rules.discussion_rounds if rules.discussion == "scheduled" else 2
    day = rounds * (rules.players * speech + turn) + 3 * turn
    return day * min(rules.max_days, rules.players // 3)


class Roster:
    """Its imports wait until a model is seated: they take seconds, and controls need none of them."""

    def __init__(self, local: Local, hosted: Hosted, person: Callable[[], Player] = TerminalPerson) -> None:
        self.local, self.hosted, self.person = local, hosted, person
        self.samplers: dict[str, Sampler] = {}
        self._backends: dict[PlayerSpec, Backend] = {}
        self._endpoints: list[Endpoint] = []

    def provide(self, spec: PlayerSpec, backend: Backend) -> None:
        self._backends[spec] = backend

    def seat(self, spec: PlayerSpec, name: str, place: int, match: Match) -> Player:
        if spec.kind == "control":
            return CONTROLS[spec.model].seated(match.seed, place)
        if spec.kind == "human":
            return self.person()
        from mafia_workflow.players.agent import AgentPlayer

        style, keys = spec.style, (options_key(match.seed), (*match.key, match.seed, place))
        teacher = Script(spec.teachers, match.seed, place) if spec.teachers else None
        agent = AgentPlayer(name, match.rules, self.backend(spec), style, *keys, teacher)
        if set(style.decisions) >= set(EVERY_DECISION):
            return agent
        return Delegating(agent, style.decisions, Script(style.delegate, match.seed, place))

    def make_room(self, matches: Sequence[Match]) -> None:
        """Unload the oldest checkpoints that these games do not need. Self-play brings ever new ones."""
        saved = [spec for spec in self._backends if spec.adapter]
        if len(saved) > _MOST_ADAPTERS:
            needed = {spec.adapter for match in matches for spec in match.players.values()}
            unneeded = {spec.adapter for spec in saved[:-_MOST_ADAPTERS]} - needed
            for model, adapter in {
                (spec.model, spec.adapter) for spec in saved if spec.adapter and spec.adapter in unneeded
            }:
                self.samplers[model].scorer.forget(_adapter_name(adapter))
                self.samplers[model].network.drop_adapter(_adapter_name(adapter))
            self._backends = {spec: backend for spec, backend in self._backends.items() if spec.adapter not in unneeded}

    def tables(self, matches: Sequence[Match]) -> int:
        """How many of these games to play at once. Chats that outgrew the cache would be computed every turn."""
        most = self.local.concurrent_games
        for match in matches[:1]:
            held: Counter[str] = Counter()
            for spec in map(match.players.__getitem__, match.rules.cast):
                if spec.style.prompt == "chat" and (spec.kind == "local" or spec.model in self.samplers):
                    held[spec.model] += _chat_tokens(match.rules, spec)
            most = min([most, *(self.sampler(model).scorer.capacity // tokens for model, tokens in held.items())])
        return max(1, most)

    def sampler(self, model: str) -> "Sampler":
        from mafia_workflow.models.network import Network
        from mafia_workflow.models.sampler import Sampler

        if model not in self.samplers:
            self.samplers[model] = Sampler(Network(model, self.local))
        return self.samplers[model]

    def backend(self, spec: PlayerSpec) -> Backend:
        if spec not in self._backends:
            self._backends[spec] = self._endpoint(spec) if spec.kind == "endpoint" else self._local(spec)
        return self._backends[spec]

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.close()

    def _endpoint(self, spec: PlayerSpec) -> Backend:
        from mafia_workflow.models.endpoint import Endpoint

        self._endpoints.append(Endpoint(spec.model, spec.base_url, spec.sampling, self.hosted))
        return self._endpoints[-1]

    def _local(self, spec: PlayerSpec) -> Backend:
        from mafia_workflow.models.sampler import LocalBackend

        sampler = self.sampler(spec.model)
        if spec.adapter:
            sampler.network.load_adapter(_adapter_name(spec.adapter), spec.adapter)
        return LocalBackend(sampler, _adapter_name(spec.adapter) if spec.adapter else None, spec.sampling)
