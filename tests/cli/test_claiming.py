from mafia_workflow.cli.common.options import claim_file


def test_claiming_a_file_leaves_no_empty_one_for_a_command_that_then_fails(tmp_path):
    claim_file(tmp_path / "new/table.csv", "--csv", "CSV")
    assert list((tmp_path / "new").iterdir()) == []
