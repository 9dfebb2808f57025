"""Our prompts and our reader, for a model that somebody else calls."""

from mafia_workflow.config.schema import Style
from mafia_workflow.engines.chat import Message
from mafia_workflow.engines.turn_end import own_turn
from mafia_workflow.errors import BadInput
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.reading.reader import read
from mafia_workflow.rules import Action, View

CURRENT_EDITION = Style().edition


def check_edition(edition: object) -> None:
    if type(edition) is not int or edition not in (1, 2):
        raise BadInput(f"edition: must be 1 or 2, not {edition!r}.")


class Dialogue:
    """One seat's chat with the moderator, for one game. Each turn is an `ask` and then a `read`."""

    def __init__(self, prompt: str = "chat", language: str = "en", edition: int = CURRENT_EDITION) -> None:
        if prompt not in ("chat", "compact"):
            raise BadInput(f"prompt: must be 'chat' or 'compact', not {prompt!r}.")
        if language not in ("en", "zh"):
            raise BadInput(f"language: must be 'en' or 'zh', not {language!r}.")
        check_edition(edition)
        self._style = Style.model_validate({"prompt": prompt, "language": language, "edition": edition})
        self.messages: list[Message] = []
        self._view: View | None = None

    def ask(self, view: View) -> str:
        """What is new since the seat's last turn, with the question. The first one opens with the rules."""
        prompter = prompter_for(self._style, view.rules)
        # Options are listed in an order that follows the seating. A key from the seed would tell of the deal.
        if self._view and self._style.prompt == "chat":
            news = [{"role": "user", "content": prompter.update(view, len(self._view.events), view.players)}]
        else:
            self.messages = []
            recap = prompter.recap(view, view.players)
            news = [{"role": "system", "content": prompter.system}, {"role": "user", "content": recap}]
        self.messages = [*self.messages, *news]
        self._view = view
        return "\n\n".join(message["content"] for message in news)

    def read(self, reply: str, cut_off: bool = False) -> Action:
        """The action that the model's reply to the last question means.

        A player should let `Unreadable` through. The reply is then an illegal move, and the seat is asked again.
        """
        if self._view is None:
            raise BadInput("There is no question to answer: call ask first.")
        self.messages = [*self.messages, {"role": "assistant", "content": own_turn(reply)}]
        prompter = prompter_for(self._style, self._view.rules)
        needs_quotes = prompter.asks_for_quotes(self._view.turn)
        return read(reply, cut_off, self._view, prompter.answers(self._view), needs_quotes=needs_quotes)
