"""A person at the terminal. They read what a model would, and their answers are read as a model's are."""

import sys

from mafia_workflow.config.schema import Style
from mafia_workflow.errors import RunFailed
from mafia_workflow.players.player import Reply
from mafia_workflow.players.prompting.prompts import prompter_for
from mafia_workflow.players.prompting.rules_text import rules_text
from mafia_workflow.players.reading.choosing import Unreadable
from mafia_workflow.players.reading.reader import read_typed
from mafia_workflow.rules import View


class TerminalPerson:
    def __init__(self) -> None:
        self._seen = 0

    async def act(self, view: View) -> Reply:
        # The second edition asks for lines of reasoning and answer, and a person types the answer alone.
        prompter = prompter_for(Style(edition=1), view.rules)
        if self._seen:
            _say(prompter.update(view, self._seen, ()))
        else:
            _say(f"\n{rules_text(view.rules, prompter.say, None)}\n\n{prompter.recap(view, ())}")
        self._seen = len(view.events)
        while True:
            _say("> ", end="")
            if not (line := sys.stdin.readline()):
                raise RunFailed("The input ended before the game did.")
            try:
                return Reply(read_typed(line, view, prompter.answers(view)))
            except Unreadable as mistake:
                _say(str(mistake))


def _say(text: str, end: str = "\n") -> None:
    # Standard output is kept for the result. A speech holds no control codes: the rules have removed them.
    print(text, end=end, file=sys.stderr, flush=True)
