"""One client's game. The client drives it, so it is stepped from outside, with the game loop's own `play_reply`."""

import logging
from typing import Any

from mafia_workflow.config.schema import Style
from mafia_workflow.errors import BadInput, RunFailed, nearest
from mafia_workflow.players.dialogue import Dialogue
from mafia_workflow.players.player import Reply
from mafia_workflow.players.prompting.narration import narrate
from mafia_workflow.players.prompting.prompts import Prompter
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.scripted.controls import control_named
from mafia_workflow.rules import Action, Game, Role, Rules, Side, Verb, chance
from mafia_workflow.rules.roles import SIDE_NAMES
from mafia_workflow.workflow.episode import play_reply
from openenv_bridge.house import House, Seated, scripted
from openenv_bridge.models import MafiaAction, MafiaEvent, MafiaObservation

log = logging.getLogger("mafia_workflow.openenv")


class Session:
    """One game, and the seats that the server plays in it. `chat` is the prompt style of chat mode, or None."""

    def __init__(self, rules: Rules, seed: int, style: Style, chat: str | None) -> None:
        self.rules, self.seed, self.game = rules, seed, Game(rules, seed)
        self.seat: str | None = None
        self._others: dict[str, Seated] = {}
        # Outside chat mode an action is not text, so a question must not ask for lines of reasoning and answer.
        self._prompter = Prompter(style if chat else style.model_copy(update={"answer": "choice"}), rules)
        self._rules_text = rules_text(rules, self._prompter.say, answer=None)
        self._edition = style.edition
        self._language = style.language
        self._dialogues = {name: Dialogue(chat, style.language, style.edition) for name in self.game.roles if chat}

    def hand_over(self, seat: str, controls: dict[Side, str | None], house: House | None) -> None:
        """Keep one seat, given by side, role or name. A side with no control named is played by the house."""
        roles, word = self.game.roles, seat.strip().lower()
        # `werewolf` is the killer of any game, and `mafia` is that whole side.
        side, named_role = (None, self.rules.killer) if word == Role.WEREWOLF else (SIDE_NAMES.get(word), word)
        fitting = [
            name for name, role in roles.items() if word == name.lower() or role == named_role or role.side is side
        ]
        if not fitting:
            known = [*Side, *self.rules.roles, *sorted(roles)]
            raise BadInput(f"seat: '{seat}' is no side, role or player of this game. {nearest(seat, known)}")
        self.seat = chance.pick(fitting, self.seed, "seat")
        kinds = {side: control_named(str(name or "random"), side) for side, name in controls.items()}
        for place, (name, role) in enumerate(roles.items()):
            if name == self.seat:
                continue
            if house and not controls[role.side]:
                self._others[name] = house.seat(self.rules, self.seed, name, place, role, self._edition)
            else:
                self._others[name] = scripted(kinds[role.side].seated(self.seed, place, self._language))
        self._play_others()

    def play(self, player: str, action: MafiaAction) -> None:
        if (action.reply is None) == bool(self._dialogues):
            raise BadInput(
                "In chat mode an action is a `reply`, and otherwise it is a `verb`. reset(chat=True) starts it."
            )
        play_reply(self.game, player, self._read(player, action))
        self._play_others()

    def _read(self, player: str, action: MafiaAction) -> Reply:
        if action.reply is not None:
            try:
                return Reply(self._dialogues[player].read(action.reply, action.cut_off))
            except Unreadable as mistake:
                return Reply(None, str(mistake))
        if action.verb not in list(Verb):
            return Reply(None, "There is no such action.")
        return Reply(Action(Verb(action.verb), action.target, action.text, action.bid))

    def _play_others(self) -> None:
        game = self.game
        while (name := game.current_player) in self._others:
            try:
                reply = self._others[name](game.view(name))
            except Exception:
                # Its message may name the operator's files or endpoints, so it goes to the log alone.
                log.exception("One of the server's players failed.")
                raise RunFailed("One of the server's players failed, so the game is void. Call reset.") from None
            play_reply(game, name, reply)

    def observe(self, acted: str | None) -> MafiaObservation:
        game, returns = self.game, self.game.returns()
        private: dict[str, Any]
        if game.current_player is None:
            events = tuple(event for event in game.events if event.audience is None)
            lines = (narrate(event, self._prompter.say, self.rules, tuple(game.roles)) for event in events)
            private = {"text": "\n".join(lines)}
        else:
            view = game.view(game.current_player)
            events = view.events
            private = {
                "current_player": view.player,
                "role": view.role,
                "ask": view.turn.ask,
                "credits": view.turn.credits,
                "legal_actions": [MafiaAction(**action.to_json()) for action in view.legal_actions],
                # The order of options is not keyed by the seed, from which the deal follows.
                "text": self._prompter.recap(view, order_key=()),
            }
            if dialogue := self._dialogues.get(view.player):
                dialogue.ask(view)
                private["messages"] = dialogue.messages
        return MafiaObservation(
            **private,
            day=events[-1].day,
            players=list(game.roles),
            alive=list(game.alive),
            events=[MafiaEvent(**event.to_json()) for event in events],
            rules_text=self._rules_text,
            outcome=game.outcome,
            rewards=returns,
            reward=float(returns[acted]) if acted else 0.0,
            done=game.is_terminal,
        )
