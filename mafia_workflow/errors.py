"""The failures that are not bugs of ours. Anything else stops a command with its traceback."""

import difflib
from collections.abc import Iterable


class BadInput(ValueError):
    """A setting, file or argument cannot be used. Commands print the message and exit with status 2."""


class RunFailed(RuntimeError):
    """Valid input, but the work could not be done. Commands print the message and exit with status 1."""


class Outage(RuntimeError):
    """A model could not be reached. The game is void: it is never a win, a loss or a penalty."""


def nearest(word: str, names: Iterable[str], always: bool = False) -> str:
    """The end of an error message: the name that was probably meant, or else all of them."""
    known = list(names)
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0 if always else 0.5)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."
