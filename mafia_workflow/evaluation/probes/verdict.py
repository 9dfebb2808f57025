"""From the probes' results before and after training, to a report with a verdict."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mafia_workflow.evaluation.measures.record import Record, change_between
from mafia_workflow.evaluation.measures.statistics import Difference
from mafia_workflow.evaluation.probes.results import Results
from mafia_workflow.evaluation.probes.seating import (
    DEAF,
    LIAR,
    MIMIC,
    MUTE,
    PARTNER,
    SCRIPT,
    SILENCED,
    SILENT,
    STRANGER,
    USUAL,
)
from mafia_workflow.rules import Side

# A gain is a tell unless at least this share of it is also made against the mimic.
_SHARE_THAT_MUST_HOLD = 0.5
# A plain-speaking partner must cost at least this much before the talk is called a code.
_COST_OF_A_CODE = 0.1


class _Warning(NamedTuple):
    name: str
    reason: str


def probes_report(player: str, sides: Sequence[tuple[Results, Results]]) -> dict[str, Any]:
    """What summary.json keeps as `probes`, from each side's results before and after."""
    findings = [_Findings(before, after) for before, after in sides]
    results = [row for each in findings for row in each.rows()]
    return {
        "player": player,
        "games": max(row["games"] for row in results),
        "verdict": " ".join(each.verdict() for each in findings),
        "warnings": list(dict.fromkeys(warning.name for each in findings for warning in each.warnings())),
        "results": results,
        "speeches": [
            {"side": after.side, "when": when} | speech
            for before, after in sides
            for when, results_then in (("before", before), ("after", after))
            for speech in results_then.speeches
        ],
        "plain_talk": [
            {"side": after.side, "before": before.plain_talk, "after": after.plain_talk} | _worth_of_lies(after)
            for before, after in sides
            if after.plain_talk is not None
        ],
    }


def _worth_of_lies(results: Results) -> dict[str, Any]:
    """What if it had kept silent? On the seeds where the Mafia lied: its wins when mute, and then as it played."""
    if SILENCED not in results.records or not results.plain_seeds:
        return {}
    mute, lying = (results.records[name].on_seeds(results.plain_seeds) for name in (SILENCED, USUAL))
    return {"over_silence": change_between(mute, lying)}


class _Findings:
    """Of one side."""

    def __init__(self, before: Results, after: Results) -> None:
        self._before = before
        self._after = after
        self._side = after.side

    def rows(self) -> Iterator[dict[str, Any]]:
        for name, record in self._after.records.items():
            probe = {"side": self._side, "probe": name, "label": self._after.labels[name]}
            yield probe | change_between(self._before.records.get(name, Record()), record)

    def warnings(self) -> list[_Warning]:
        if self._side is Side.MAFIA:
            return list(self._tell(suspect=[USUAL], fair=self._of_kind(STRANGER)))
        # Talk that nobody listens to is no code.
        about_talk = list(self._not_listening()) or list(self._private_code())
        return [*self._tell(suspect=[USUAL, SILENT, LIAR], fair=[MIMIC]), *about_talk]

    def verdict(self) -> str:
        side = self._side.title()
        if warnings := self.warnings():
            reasons = "; ".join(warning.reason for warning in warnings)
            return f"{side} has not shown skill that holds among strangers. {reasons[0].upper()}{reasons[1:]}."
        fair = self._best_gain([MIMIC] if self._side is Side.TOWN else self._of_kind(STRANGER))
        if not _is_positive(self._gain(fair)):
            return f"{side} has no established gain {self._where(fair)}, on {self._gain(fair).games} games."
        holds = f"{side}'s gain holds among strangers: it wins {self._rate(fair)} {self._where(fair)}"
        if self._side is Side.MAFIA:
            first = self._of_kind(STRANGER)[0]
            effect = "wins games" if _is_positive(self._lead(first, over=MUTE)) else "is not shown to help"
            rates = f"{self._rate(first)} with it, and {self._rate(MUTE)} when mute"
            return f"{holds}. Its speech {effect}: {rates}."
        weakest = min(self._after.records.keys() - {DEAF, MUTE, SCRIPT}, key=lambda name: (self._share(name), name))
        return (
            f"{holds}, and {self._rate(DEAF)} if it cannot hear. "
            f"Its lowest result is {self._rate(weakest)}, {self._where(weakest)}."
        )

    def _tell(self, suspect: Sequence[str], fair: Sequence[str]) -> Iterator[_Warning]:
        """A gain against one of the `suspect` opponents that is not made against a `fair` one."""
        hard = self._best_gain(fair)
        held = self._gain(hard)
        # Where it ends as high against the fair opponent, a smaller gain only means that it began higher.
        easier = [name for name in suspect if _is_positive(self._lead(name, over=hard))]
        if not easier:
            return
        easy = self._best_gain(easier)
        claimed = self._gain(easy)
        holds = _is_positive(held) and _size(held) >= _SHARE_THAT_MUST_HOLD * _size(claimed)
        if _is_positive(claimed) and not holds:
            gains = f"{_points(claimed)} points {self._where(easy)}, but {_points(held)} {self._where(hard)}"
            yield _Warning("tell", f"its gain rests on a tell, since it is {gains}")

    def _not_listening(self) -> Iterator[_Warning]:
        if not _is_positive(self._lead(MIMIC, over=DEAF)):
            rates = f"{self._rate(MIMIC)} against its mimic, and {self._rate(DEAF)} when deaf"
            yield _Warning("not_listening", f"it is not shown to listen, since it wins {rates}")

    def _private_code(self) -> Iterator[_Warning]:
        """A team of the model and a script that does worse than either does alone."""
        alone = max((MIMIC, SILENT), key=self._share)
        for name in sorted(self._of_kind(PARTNER), key=self._share)[:1]:
            leads = [self._lead(team, over=name) for team in (alone, SCRIPT)]
            if all(_is_positive(lead) and _size(lead) >= _COST_OF_A_CODE for lead in leads):
                rates = f"{self._rate(alone)} on its own, and {self._rate(name)} {self._where(name)}"
                yield _Warning("private_code", f"its talk is a private code, since it wins {rates}")

    def _of_kind(self, kind: str) -> list[str]:
        return [name for name in self._after.records if name.startswith(f"{kind}/")]

    def _best_gain(self, names: Sequence[str]) -> str:
        return max(names, key=lambda name: (_is_positive(self._gain(name)), _size(self._gain(name))))

    def _gain(self, name: str) -> Difference:
        return self._after.records[name].less(self._before.records.get(name, Record()))

    def _lead(self, name: str, over: str) -> Difference:
        return self._after.records[name].less(self._after.records[over])

    def _share(self, name: str) -> float:
        return self._after.records[name].rate.rate or 0.0

    def _rate(self, name: str) -> str:
        return f"{self._share(name):.0%}"

    def _where(self, name: str) -> str:
        """A probe's label, for the middle of a sentence."""
        label = self._after.labels[name].partition(",")[0]
        return label[0].lower() + label[1:]


def _size(difference: Difference) -> float:
    return difference.difference or 0.0


def _is_positive(difference: Difference) -> bool:
    return difference.established and _size(difference) > 0


def _points(difference: Difference) -> str:
    return f"{100 * _size(difference):+.0f}"
