"""Everything that the viewer was given. The page can ask for these things by number, and for nothing else."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mafia_workflow.errors import BadInput
from mafia_workflow.viewer.index import Dataset, TraceFile, newest_part
from mafia_workflow.viewer.reports import Report, run_report, saved_report
from mafia_workflow.viewer.scene import Scene, whole_game


class Library:
    """With `newest_bytes`, only the end of each run's games is opened."""

    def __init__(self, paths: Sequence[Path] = (), newest_bytes: int | None = None) -> None:
        self.reports: list[tuple[str, Callable[[], Report]]] = []
        self._newest_bytes = newest_bytes
        # Each trace file with its name and its run's report. A new run's file is opened once it exists.
        self._sources: list[tuple[Path, str, int | None]] = []
        self._files: dict[Path, TraceFile] = {}
        for path in dict.fromkeys(paths):
            self._add(path)

    def add_report(self, name: str, report: Report) -> None:
        self.reports.append((name, lambda: report))

    def _add(self, path: Path) -> None:
        name = path.resolve().name
        if (path / "config.yaml").is_file():
            self._sources.append((path / "games.jsonl", name, len(self.reports)))
            self.reports.append((name, partial(run_report, path)))
            run_report(path)  # A folder that cannot be read is named now.
        elif path.is_dir():
            if not (files := sorted(path.glob("*.jsonl"))):
                raise BadInput(f"{path} is not a run folder, and holds no trace files.")
            for file in (file for file in files if file.stat().st_size):
                self._add(file)
        elif report := saved_report(path):
            self.add_report(name, report)
        else:
            self._sources.append((path, name, None))
            self._files[path] = TraceFile(path)
            if not self._files[path].datasets:
                raise BadInput(f"{path} holds no whole game.")

    def catalogue(self) -> dict[str, Any]:
        datasets, notices = [], []
        for source, (path, name, report) in enumerate(self._sources):
            if path in self._files:
                self._files[path].refresh()
            elif path.exists():
                self._files[path] = newest_part(path, self._newest_bytes) if self._newest_bytes else TraceFile(path)
            else:
                continue
            file = self._files[path]
            notices += [file.notice] if file.notice else []
            for place, dataset in enumerate(file.datasets.values()):
                about = {"name": f"{name}: {dataset.name}", "games": len(dataset.rows), "report": report}
                datasets.append({"id": f"{source}-{place}", "end": dataset.rows[-1].offset, **about})
        return {"datasets": datasets, "reports": [name for name, _ in self.reports], "notices": notices}

    def rows(self, dataset: str) -> list[tuple[Any, ...]]:
        return [(row.seed, row.result, row.illegal, row.note) for row in self._find(dataset)[1].rows]

    def game(self, dataset: str, place: int) -> Scene:
        file, found = self._find(dataset)
        return whole_game(file.game(found.rows[place]))

    def search(self, dataset: str, text: str) -> list[int]:
        file, found = self._find(dataset)
        return list(file.matching(found, text))

    def _find(self, dataset: str) -> tuple[TraceFile, Dataset]:
        source, _, place = dataset.partition("-")
        file = self._files[self._sources[int(source)][0]]
        return file, list(file.datasets.values())[int(place)]
