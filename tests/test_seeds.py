import pytest
from hypothesis import given
from hypothesis import strategies as st

from mafia_workflow import load_config
from mafia_workflow.errors import BadInput
from mafia_workflow.seeds import read_rows, seed_range
from mafia_workflow.training.dataset import Deal, read_dataset, step_deals
from tests.support import ROOT, run_python


def read_seeds(path):
    return [row.seed for row in read_rows(path, rules_by_row=False)[0]]


def read_splits(train, held_out):
    splits = read_dataset(load_config(None, [f"dataset.train={train}", f"dataset.eval={held_out}"]))
    return [[deal.seed for deal in deals] for deals in splits]


def step_seeds(seeds, step, batch_size):
    return [deal.seed for deal in step_deals([Deal(seed, None) for seed in seeds], step, batch_size)]


def test_the_shipped_files_are_what_prepare_data_writes(tmp_path):
    assert run_python("prepare_data.py", "--output_dir", tmp_path).returncode == 0
    for name in ("train.jsonl", "eval.jsonl"):
        assert (tmp_path / name).read_bytes() == (ROOT / "data" / name).read_bytes()
    train, held_out = read_splits(tmp_path / "train.jsonl", tmp_path / "eval.jsonl")
    assert (len(train), len(held_out)) == (300, 300)


def test_one_split_can_be_written_alone(mafia, tmp_path):
    assert mafia("prepare-data", "--split", "eval", "--num_seeds", 2, "--output_dir", tmp_path)[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["eval.jsonl"]
    assert mafia("prepare-data", "--num_seeds", 0, "--output_dir", tmp_path)[0] == 2


def test_only_generated_seed_files_are_replaced(mafia, tmp_path):
    assert [mafia("prepare-data", "--num_seeds", count, "--output_dir", tmp_path)[0] for count in (2, 3)] == [0, 0]
    (tmp_path / "eval.jsonl").write_text('{"seed": 77}\n')
    assert mafia("prepare-data", "--output_dir", tmp_path)[0] == 2
    assert read_seeds(tmp_path / "eval.jsonl") == [77]


def test_overlapping_sets_are_refused(tmp_path):
    (tmp_path / "a").write_text('{"seed": 1}\n{"seed": 2}\n')
    (tmp_path / "b").write_text('{"seed": 2}\n')
    with pytest.raises(BadInput, match="overlap in 1 seeds"):
        read_splits(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_untidy_files_read_like_clean_ones(tmp_path, encoding):
    text = '{"seed": 1, "note": "é"}\r\n\r\n\t{"Seed": "2"}\r\n{"seed": 3.0}'
    (tmp_path / "seeds").write_bytes(text.encode(encoding))
    assert read_seeds(tmp_path / "seeds") == [1, 2, 3]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    (tmp_path / "seeds").write_bytes('{"seed": 1, "note": "é"}'.encode(encoding))
    with pytest.raises(BadInput, match="Save the file as UTF-8"):
        read_seeds(tmp_path / "seeds")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"seed": -1}', "whole number"),
        ('{"seed": 1.5}', "whole number"),
        ('{"seed": true}', "whole number"),
        ('{"seed": 1, "seed": 2}', "repeated"),
        ('{"sead": 1}', "no key"),
        ('{"seed": 1', "JSON object"),
        ('{"seed": 0}', "already on line 1"),
    ],
)
def test_a_bad_line_is_named_with_its_cause(tmp_path, line, cause):
    (tmp_path / "seeds").write_text(f'{{"seed": 0}}\n{line}\n')
    with pytest.raises(BadInput, match=f"seeds, line 2: .*{cause}"):
        read_seeds(tmp_path / "seeds")


def test_later_epochs_deal_new_games():
    assert step_seeds([5, 6, 7], 1, 2) == [5, 6]
    later = step_seeds([5, 6, 7], 2, 2) + step_seeds([5, 6, 7], 3, 2) + step_seeds([5, 6, 7], 4, 2)
    assert later[0] == 7
    assert len({5, 6, *later}) == 8


def test_a_seed_range_leaves_its_end_out():
    assert list(seed_range("3:6")) == [3, 4, 5]
    for text in ("6:3", "3:3", "-1:4", "a:b", ""):
        with pytest.raises(BadInput, match="--seeds"):
            seed_range(text)


@given(
    seeds=st.lists(st.integers(0, 2**63 - 1), min_size=1, max_size=8, unique=True),
    form=st.sampled_from(['{"seed": %d}', '\t{"Seed":"%d", "note": "é"} ', '{"x": [1], " SEED ": %d}']),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_any_untidy_form_gives_the_same_seeds(tmp_path_factory, seeds, form, ending, encoding):
    path = tmp_path_factory.getbasetemp() / "种子.jsonl"
    path.write_bytes(ending.join(form % seed for seed in seeds).encode(encoding))
    assert read_seeds(path) == seeds


@given(
    st.binary(max_size=40)
    | st.text('{}[]":,.-e019 \nsed', max_size=12).map(lambda text: f'{{"seed": {text}}}'.encode())
)
def test_any_file_is_seeds_or_a_refusal_that_names_it(tmp_path_factory, content):
    (path := tmp_path_factory.getbasetemp() / "any.jsonl").write_bytes(content)
    try:
        assert all(type(seed) is int and seed >= 0 for seed in read_seeds(path))
    except BadInput as error:
        assert str(error).startswith(str(path))
