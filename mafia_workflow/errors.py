"""The failures that are not bugs of ours. Anything else stops a command with its traceback."""

import difflib
from collections.abc import Iterable


class BadInput(ValueError):
    """A setting, file or argument cannot be used. Commands print the message and exit with status 2."""


class RunFailed(RuntimeError):
    """Valid input, but the work could not be done. Commands print the message and exit with status 1."""


class Outage(RuntimeError):
    """A model could not be reached. The game is void: it is never a win, a loss or a penalty."""


def closest(word: str, names: Iterable[str]) -> str | None:
    """The name that the word misspells or shortens, if one plainly is."""
    known = list(names)
    word = word.lower().replace("-", "_")
    close = difflib.get_close_matches(word, known, n=1, cutoff=0.72)
    containing = [name for name in known if len(word) > 3 and word in name]
    return close[0] if close else containing[0] if len(containing) == 1 else None


def nearest(word: str, names: Iterable[str]) -> str:
    """The end of an error message: the name that was probably meant, or else all of them."""
    known = list(names)
    close = closest(word, known)
    return f"Did you mean '{close}'?" if close else f"Choose from: {', '.join(known)}."
