"""Cutting prose into sentences and clauses, in English and Chinese."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_WRAPPING = " \t\n\"'“”‘’`*_[]()<>{}「」【】.!。！"
_SENTENCE = re.compile(r"[^.!?\n。！？]+[?？]?")
_CLAUSE_END = re.compile(r"([;,(；，（—]| - |\b(?:but|so|because|since|and)\b|所以|因为|但是?)", re.IGNORECASE)
# Nothing said plainly is this long. The limit keeps the work on a huge reply linear.
_LONGEST_SENTENCE = 1000


class Clause(NamedTuple):
    text: str
    # The word or mark that joins it to the clause before, in lower case.
    joined_by: str
    # The part of its sentence that comes before it.
    lead: str
    sentence: str
    # Where its sentence ends in the whole text.
    sentence_end: int


def bare(text: str) -> str:
    return text.strip(_WRAPPING)


def clauses(text: str) -> Iterator[Clause]:
    for match in _SENTENCE.finditer(text):
        sentence = match[0]
        if len(sentence) > _LONGEST_SENTENCE:
            continue
        parts = ["", *_CLAUSE_END.split(sentence)]
        for place in range(1, len(parts), 2):
            words = bare(parts[place].strip(" -•）"))
            if words:
                yield Clause(words, parts[place - 1].lower(), "".join(parts[:place]), sentence, match.end())
