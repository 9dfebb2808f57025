"""Everything that the viewer was given. The page can ask for these things by number, and for nothing else."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mafia_workflow.errors import BadInput
from mafia_workflow.evaluation.run_comparison import compare
from mafia_workflow.evaluation.run_report import PROBE_GAMES
from mafia_workflow.files import distinct_names
from mafia_workflow.viewer.index import PROBES, WARM_START, Dataset, TraceFile, newest_part
from mafia_workflow.viewer.reports import Report, has_started, run_report, saved_report, teacher_in
from mafia_workflow.viewer.scene import Scene, whole_game
from mafia_workflow.workflow.traces.trace import Trace, append_traces


class Library:
    """With `newest_bytes`, only the end of each run's games is opened, and the games that its report links to."""

    def __init__(self, paths: Sequence[Path] = (), newest_bytes: int | None = None) -> None:
        self.reports: list[tuple[str, Callable[[], Report]]] = []
        self._newest_bytes = newest_bytes
        # Each trace file with its name and its run's report. A new run's file is opened once it exists.
        self._sources: list[tuple[Path, str, int | None]] = []
        self._files: dict[Path, TraceFile] = {}
        self._scratch: TemporaryDirectory[str] | None = None
        # One file under two spellings is opened once.
        found = list({each.resolve(): each for path in paths for each in _inside(path)}.values())
        self._paths = paths
        self._runs = list(filter(_is_a_run, found))
        sweeps = [path for path in paths if _runs_under(path)]
        together = "All runs together", partial(_together, self._runs, sweeps)
        if sweeps:
            self.reports.append(together)
        for path, name in zip(found, distinct_names(found), strict=True):
            self._add(path, name)
        if len(self._runs) > 1 and not sweeps:
            self.reports.append(together)

    @property
    def awaited(self) -> list[Path]:
        """The folders in which no run has started yet."""
        return [run for run in self._runs if not has_started(run)]

    def add_report(self, name: str, report: Report) -> None:
        self.reports.append((name, lambda: report))

    def add_game(self, trace: Trace) -> str:
        """A live game, kept for as long as this library is. Returns its id."""
        if self._scratch is None:
            self._scratch = TemporaryDirectory()
            self._sources.append((Path(self._scratch.name, "live.jsonl"), "Live", None))
        path = Path(self._scratch.name, "live.jsonl")
        append_traces(path, [trace])
        self.catalogue()
        return max((dataset.rows[-1] for dataset in self._files[path].datasets.values()), key=lambda row: row.line).id

    def _add(self, path: Path, name: str) -> None:
        if _is_a_run(path):
            self._sources += [(path / file, name, len(self.reports)) for file in ("games.jsonl", PROBE_GAMES)]
            self.reports.append((name, partial(_folders_report, path)))
            run_report(path)  # A folder that cannot be read is named now.
        elif report := saved_report(path):
            self.add_report(name, report)
        else:
            self._sources.append((path, name, None))
            self._files[path] = TraceFile(path)
            if not self._files[path].datasets:
                raise BadInput(f"{path} holds no whole game.")

    def _add_new_runs(self) -> None:
        """A sweep's runs start one after another. They join at the end, so that no number changes its meaning."""
        for run in (run for path in self._paths for run in _runs_under(path)):
            if run.resolve() not in map(Path.resolve, self._runs):
                self._runs.append(run)
                self._add(run, distinct_names(self._runs)[-1])

    def catalogue(self) -> dict[str, Any]:
        self._add_new_runs()
        datasets, notices = [], []
        for source, (path, name, report) in enumerate(self._sources):
            if path in self._files:
                self._files[path].refresh()
            elif path.exists():
                self._files[path] = self._open_a_runs_games(path)
            else:
                continue
            file = self._files[path]
            notices += [file.notice] if file.notice else []
            for place, dataset in enumerate(file.datasets.values()):
                about = {"name": f"{name}: {dataset.name}", "games": len(dataset.rows), "report": report}
                about |= {"is_sample": not file.is_whole, "is_probes": dataset.name.startswith(PROBES)}
                if dataset.name == WARM_START:
                    about["teacher"] = "a teacher" if report is None else teacher_in(path.parent)
                datasets.append({"id": f"{source}-{place}", "end": dataset.rows[-1].offset, **about})
        return {"datasets": datasets, "reports": [name for name, _ in self.reports], "notices": notices}

    def _open_a_runs_games(self, path: Path) -> TraceFile:
        if self._newest_bytes is None or path.name == PROBE_GAMES:
            return TraceFile(path)
        examples = run_report(path.parent)["conduct"]["speeches"]
        return newest_part(path, self._newest_bytes, [example["offset"] for example in examples])

    def rows(self, dataset: str) -> list[tuple[Any, ...]]:
        rows = self._find(dataset)[1].rows
        return [(row.seed, row.result, row.illegal, row.note, row.id, row.rules, *row.company) for row in rows]

    def game(self, dataset: str, place: int) -> Scene:
        file, found = self._find(dataset)
        return whole_game(file.game(found.rows[place]))

    def search(self, dataset: str, text: str, perspective: str) -> list[int]:
        file, found = self._find(dataset)
        return list(file.matching(found, text, perspective))

    def _find(self, dataset: str) -> tuple[TraceFile, Dataset]:
        source, _, place = dataset.partition("-")
        file = self._files[self._sources[int(source)][0]]
        return file, list(file.datasets.values())[int(place)]


def _is_a_run(path: Path) -> bool:
    """Whether this is a run's folder, or may soon be one. A run takes a while to make its folder and fill it."""
    if not path.exists():
        return not path.suffix[1:].isalpha()
    return has_started(path) or (path / ".lock").exists() or (path.is_dir() and not any(path.iterdir()))


def _runs_under(folder: Path) -> list[Path]:
    """The runs of a sweep's folder."""
    if has_started(folder):
        return []
    return sorted({marker.parent for name in (".lock", "held_out.json") for marker in folder.glob(f"*/{name}")})


def _folders_report(folder: Path) -> Report:
    """A folder that the page waits for may turn out to be a sweep's."""
    return _together([], [folder]) if _runs_under(folder) else run_report(folder)


def _together(runs: Sequence[Path], sweeps: Sequence[Path]) -> Report:
    """A sweep's folder is listed again each time, because its runs start one after another."""
    found = [*runs, *(run for sweep in sweeps for run in _runs_under(sweep))]
    return compare(list({run.resolve(): run for run in found if has_started(run)}.values()))


def _inside(path: Path) -> list[Path]:
    """A folder that is no run stands for the runs and the trace files in it."""
    if not path.is_dir() or _is_a_run(path):
        return [path]
    runs, files = _runs_under(path), sorted(path.glob("*.jsonl"))
    if not runs and not files:
        raise BadInput(f"{path} is not a run folder, and holds no runs or trace files.")
    return [*runs, *(file for file in files if file.stat().st_size)]
