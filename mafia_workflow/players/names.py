"""Finding players' names in text."""

import re
from functools import lru_cache


@lru_cache(maxsize=1024)
def name_pattern(players: tuple[str, ...]) -> str:
    """Matches one whole name: `Player1` is not found in `Player10`, but `Player 1` counts.

    Only ASCII letters and digits extend a name, because Chinese puts no spaces around one.
    """
    spelt = (re.sub(r"(?<=[A-Za-z])(?=\d)", "[ _]?", re.escape(name)) for name in players)
    return rf"(?<![A-Za-z0-9])(?:{'|'.join(sorted(spelt, key=len, reverse=True))})(?![A-Za-z0-9])"


def player_named(found: str, players: tuple[str, ...]) -> str:
    """The player whom a match of `name_pattern` stands for."""
    bare = re.sub("[ _]", "", found)
    return next(name for name in players if re.fullmatch(re.escape(name), bare, re.IGNORECASE))


def names_in(text: str, players: tuple[str, ...]) -> list[str]:
    """Each player who is named, once, in order of mention."""
    found = re.findall(name_pattern(players), text, re.IGNORECASE)
    return list(dict.fromkeys(player_named(name, players) for name in found))
