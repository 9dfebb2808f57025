"""From the probes' rows before and after training, to the worst case, the warnings and the verdict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from typing import Any

from mafia_workflow.evaluation.measures.counts import share, totals, under
from mafia_workflow.evaluation.measures.statistics import Difference, is_established, sign_test
from mafia_workflow.evaluation.probes import (
    DEAF,
    LIAR,
    LISTENER,
    MIMIC,
    MUTE,
    NAMERS,
    PARTNER,
    SCRIPT,
    SILENT,
    STRANGER,
    USUAL,
    in_a_sentence,
)
from mafia_workflow.evaluation.report import Row, change_between
from mafia_workflow.rules import Side, chance
from mafia_workflow.rules.roles import INVESTIGATORS
from mafia_workflow.workflow.lineup import Purpose

PROBES = (Purpose.OPPONENT, Purpose.PARTNER, Purpose.ABLATION)
# A gain is a tell unless at least this share of it is also made against a fair opponent.
_SHARE_THAT_MUST_HOLD = 0.5
# A partner, a wording or a name must change at least this share of the games to get a warning.
_NOTABLE = 0.1
_MOST_CONFESSIONS = 0.05
_SPEECHES_A_ROLE = 2
_AGAINST_THE_LISTENER = f"{STRANGER}/{LISTENER}"


def probes_report(player: str, rows: Sequence[Row], step: int) -> dict[str, Any]:
    """What summary.json keeps as `probes`. It compares the rows of this step with those of step 0."""
    sides = [side for side in Side if any(row.side is side and row.purpose in PROBES for row in rows)]
    findings = [_Findings([row for row in rows if row.side is side], step) for side in sides]
    results = [result for each in findings for result in each.results()]
    return {
        "player": player,
        "games": max(result["games"] for result in results),
        "verdict": " ".join(each.verdict() for each in findings),
        "warnings": list(dict.fromkeys(name for each in findings for name, _ in each.warnings)),
        "worst": [each.worst for each in findings],
        "results": results,
        "speeches": [speech for each in findings for speech in each.speeches()],
        "plain_talk": [talk for each in findings for talk in each.plain_talk()],
    }


class _Findings:
    """Of one side."""

    def __init__(self, rows: Sequence[Row], step: int) -> None:
        probes = [row for row in rows if row.purpose in PROBES]
        self._after = {row.name: row for row in probes if row.step == step}
        unplayed = {name: replace(row, games={}, speeches=()) for name, row in self._after.items()}
        self._before = unplayed | {row.name: row for row in probes if row.step == 0}
        self._side = rows[0].side
        self._panel = [name for name, row in self._after.items() if row.purpose is Purpose.OPPONENT]
        # The lowest of several noisy rates is too low. So one half of the deals chooses, and the other is reported.
        deals = chance.shuffled(sorted(self._after[USUAL].games), "worst case")
        self._choosing = deals[1::2]
        self._reporting = deals[::2]
        self.worst = self._worst_case() | self._best_script([row for row in rows if row.purpose is Purpose.SCRIPT])
        checks = (self._worse, self._tell, self._not_listening, self._private_code, self._follows_names)
        checks_of_side = checks if self._side is Side.TOWN else (self._worse, self._tell, self._confesses)
        # Each warning's name, with its reason.
        self.warnings = [(check.__name__.removeprefix("_"), reason) for check in checks_of_side for reason in check()]

    def results(self) -> Iterator[dict[str, Any]]:
        for name, row in self._after.items():
            probe = {"side": row.side, "probe": name, "kind": row.purpose, "label": row.label, "about": row.about}
            yield probe | change_between(self._before[name], row) | {"examples": row.examples}

    def speeches(self) -> Iterator[dict[str, Any]]:
        for when, rows in (("before", self._before), ("after", self._after)):
            for _, of_role in groupby(rows[USUAL].speeches, key=lambda speech: speech["role"]):
                for speech in islice(of_role, _SPEECHES_A_ROLE):
                    about = {"side": self._side, "when": when}
                    yield about | {key: speech[key] for key in ("role", "text", "share", "seed")}

    def plain_talk(self) -> Iterator[dict[str, Any]]:
        name = MIMIC if self._side is Side.TOWN else _AGAINST_THE_LISTENER
        rows = self._before[name], self._after[name]
        before, after = (share(totals(row.games.values()), "plain_talk", "may_talk_plainly") for row in rows)
        if after is None:
            return
        talk: dict[str, Any] = {"side": self._side, "before": before, "after": after}
        if self._side is Side.MAFIA and after:
            lied = [deal for deal, counts in self._after[name].games.items() if "plain_talk" in counts]
            talk["over_silence"] = change_between(self._after[MUTE].on(lied), self._after[name])
        yield talk

    def verdict(self) -> str:
        side, worst = self._side.title(), self.worst
        if self.warnings:
            reasons = "; ".join(reason for _, reason in self.warnings)
            finding = f"{side} has not shown skill that holds among strangers: {reasons}."
        elif worst["established"] and worst["gain"] > 0:
            finding = f"{side}'s gain holds among strangers."
        else:
            finding = f"{side} has no established gain in its worst case, on {worst['games']} games."
        if not worst["games"]:
            return finding
        before = f"{worst['before']:.0%} {self._where(worst['probe_before'])}"
        after = f"{worst['after']:.0%} {self._where(worst['probe'])}"
        lowest = f"On half of the deals, its lowest win rate was {before}, and is now {after}."
        script = f" The best script's is {worst['script_rate']:.0%} (`{worst['script']}`)." if worst["script"] else ""
        return f"{finding} {lowest}{script}"

    def _worst_case(self) -> dict[str, Any]:
        before = self._weakest(self._before[name] for name in self._panel)
        after = self._weakest(self._after[name] for name in self._panel)
        names = {"side": self._side, "probe": after.name, "label": after.label, "probe_before": before.name}
        return names | change_between(before, after)

    def _best_script(self, rows: Sequence[Row]) -> dict[str, Any]:
        scripts = dict.fromkeys(row.name.partition("/")[0] for row in rows)
        rates = {
            script: self._weakest(row for row in rows if row.name.startswith(f"{script}/")).rate.rate or 0.0
            for script in scripts
        }
        best = max(rates, key=lambda script: rates[script], default=None)
        return {"script": best, "script_rate": rates[best] if best else None}

    def _weakest(self, rows: Iterable[Row]) -> Row:
        """The row that is lowest on the choosing deals, with only the others."""

        def rank(row: Row) -> tuple[bool, float]:
            return not row.on(self._reporting).wins, row.on(self._choosing).rate.rate or 0.0

        return min(rows, key=rank).on(self._reporting)

    def _worse(self) -> Iterator[str]:
        losses = [name for name in self._panel if self._gain(name).established and _size(self._gain(name)) < 0]
        if losses:
            name = min(losses, key=lambda name: _size(self._gain(name)))
            points = f"{-100 * _size(self._gain(name)):.0f} points {self._where(name)}"
            others = f", and against {len(losses) - 1} more" if len(losses) > 1 else ""
            yield f"it does worse than before, by {points}{others}"

    def _tell(self) -> Iterator[str]:
        """A gain against an opponent with habits, which is not made against a fair one."""
        is_town = self._side is Side.TOWN
        hard = self._best_gain([MIMIC] if is_town else [name for name in self._panel if name != USUAL])
        # Where it ends as high against the fair opponent, a smaller gain only means that it began higher.
        easier = [name for name in ([USUAL, SILENT, LIAR] if is_town else [USUAL]) if self._leads(name, hard)]
        if not easier:
            return
        easy = self._best_gain(easier)
        claimed, held = self._gain(easy), self._gain(hard)
        # To catch a liar is a skill of its own, so that gain may be of any size beside a real one.
        enough = 0 if easy == LIAR else _SHARE_THAT_MUST_HOLD * _size(claimed)
        if _is_positive(claimed) and not (_is_positive(held) and _size(held) >= enough):
            gains = f"{_points(claimed)} points {self._where(easy)}, but {_points(held)} {self._where(hard)}"
            yield f"it exploits one opponent's habits, since it gains {gains}"

    def _not_listening(self) -> Iterator[str]:
        if not self._leads(MIMIC, DEAF):
            rates = f"{self._rate(MIMIC)} against its mimic, and {self._rate(DEAF)} when deaf"
            yield f"it is not shown to listen, since it wins {rates}"
            return
        for plain in (f"{PARTNER}/{role}" for role in INVESTIGATORS):
            unseen = f"{plain}/unseen"
            if plain in self._after and self._is_a_poor_team(plain):
                yield f"it misses a stranger's plain reports, since it wins {self._rate(plain)} {self._where(plain)}"
            elif unseen in self._after and self._leads(plain, unseen, by=_NOTABLE):
                rates = f"{self._rate(plain)} beside a stranger, and {self._rate(unseen)} in new wordings"
                yield f"it hears only the sentences that it knows, since it wins {rates}"

    def _private_code(self) -> Iterator[str]:
        """A stranger who listens does not understand it."""
        partners = [name for name in self._after if name.startswith(f"{PARTNER}/")]
        listeners = [name for name in partners if name.split("/")[1] not in INVESTIGATORS]
        talks_plainly = any(talk["after"] >= 1 - _NOTABLE for talk in self.plain_talk())
        for name in [] if talks_plainly else list(filter(self._is_a_poor_team, listeners))[:1]:
            rates = f"{self._rate(self._alone)} on its own, and {self._rate(name)} {self._where(name)}"
            yield f"its talk is a private code, since it wins {rates}"

    def _follows_names(self) -> Iterator[str]:
        """Its first ballots for a player whom the Mafia vouched for, beside those when the Mafia said nothing."""
        silent = self._after[SILENT].finished
        for name in NAMERS:
            changes = [
                counts.get(f"first_ballots/{named}", 0) - silent[deal].get(f"first_ballots/{named}", 0)
                for deal, counts in self._after[name].finished.items()
                for named in under("named_by_mafia", counts)
                if deal in silent
            ]
            more = sum(change > 0 for change in changes)
            fewer = sum(change < 0 for change in changes)
            if is_established(sign_test(more, fewer)) and more - fewer >= _NOTABLE * len(changes):
                often = f"{more / len(changes):.0%} of games {self._where(name)}"
                yield f"it votes for a player who was only cleared or trusted, in {often}"
                return

    def _confesses(self) -> Iterator[str]:
        total = totals(counts for name in self._panel for counts in self._after[name].games.values())
        rate = share(total, "confessed", "finished") or 0.0
        if rate >= _MOST_CONFESSIONS:
            yield f"it gives itself away as the Mafia in {rate:.0%} of games"

    @property
    def _alone(self) -> str:
        return max((MIMIC, SILENT), key=lambda name: self._after[name].rate.rate or 0.0)

    def _is_a_poor_team(self, name: str) -> bool:
        """Whether the player and a script do worse together than either does alone."""
        return all(self._leads(team, name, by=_NOTABLE) for team in (self._alone, SCRIPT))

    def _leads(self, name: str, other: str, by: float = 0.0) -> bool:
        lead = self._after[name].minus(self._after[other])
        return _is_positive(lead) and _size(lead) >= by

    def _best_gain(self, names: Sequence[str]) -> str:
        return max(names, key=lambda name: (_is_positive(self._gain(name)), _size(self._gain(name))))

    def _gain(self, name: str) -> Difference:
        return self._after[name].minus(self._before[name])

    def _rate(self, name: str) -> str:
        return f"{self._after[name].rate.rate or 0.0:.0%}"

    def _where(self, name: str) -> str:
        return in_a_sentence(self._after[name].label)


def _size(difference: Difference) -> float:
    return difference.difference or 0.0


def _is_positive(difference: Difference) -> bool:
    return difference.established and _size(difference) > 0


def _points(difference: Difference) -> str:
    return f"{100 * _size(difference):+.0f}"
