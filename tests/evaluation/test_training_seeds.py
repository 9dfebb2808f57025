"""The warning that a result is not held out."""

import shutil

from mafia_workflow import evaluate, play
from mafia_workflow.workflow.training_seeds import write_training_seeds


def test_play_and_eval_warn_of_the_seeds_that_an_export_records(tiny, tmp_path, caplog, mafia):
    export = shutil.copytree(tiny(), tmp_path / "export")
    write_training_seeds(export, [5, 6])
    player = f"short=hf:{export}"
    small = ["workflow_args.answer=choice", "rules.discussion_rounds=0", "local.cache_mb=32"]
    play(player, preset="mini", seeds=7, overrides=small)
    assert "training seeds" not in caplog.text
    play(player, preset="mini", seeds=[6, 7], overrides=small)
    evaluate(player, preset="mini", seeds="4:6", overrides=small, controls=False, reuse=False)
    assert caplog.text.count("1 of these seeds are training seeds") == 2
    assert "training seeds" in mafia("play", "--town", player, "--preset", "mini", "--seeds", 5, *small)[2]
