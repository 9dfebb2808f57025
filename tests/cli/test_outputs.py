"""No command loses or replaces a file that it was not asked to."""

import json
import subprocess

from mafia_workflow import read_traces
from tests.servers import program
from tests.support import run_python
from tests.training.in_process import Run


def test_out_is_written_through_a_link_and_a_device(mafia, tiny, tmp_path):
    run = Run(tiny(), tmp_path / "run", "algorithm.total_steps=1").train().path
    for command in (["export", "games", run], ["view", run], ["export", "model", run]):
        link, target = (
            tmp_path / f"link-{command[1] == 'games'}-{command[0]}",
            tmp_path / f"{len(list(tmp_path.iterdir()))}",
        )
        link.symlink_to(target)
        assert mafia(*command, "--out", link)[0] == 0
        assert link.is_symlink() and target.stat().st_size
    piped = run_python(
        "-c", "from mafia_workflow.cli import main; main()", "export", "games", run, "--out", "/dev/stdout"
    )
    assert all("messages" in json.loads(line) for line in piped.stdout.splitlines()) and piped.stdout


def test_standard_output_that_is_redirected_to_a_file_holds_the_traces_alone(tmp_path):
    with (tmp_path / "games").open("w") as file:
        command = [program("mafia"), "play", "--seeds", "0:3", "--out", "/dev/stdout"]
        result = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, check=True)
    assert [game["seed"] for game in read_traces(tmp_path / "games")] == [0, 1, 2]
    assert "games" in result.stderr


def test_a_failed_export_leaves_nothing_and_one_file_cannot_be_two_outputs(mafia, tmp_path):
    mafia("play", "--out", tmp_path / "games")
    assert mafia("export", "games", tmp_path / "games", "--out", tmp_path / "new/folder/chats")[0] == 2
    status, _, errors = mafia("eval", "--csv", tmp_path / "both", "--html", tmp_path / "x/../both")
    assert (status, "both name" in errors) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["games"]
