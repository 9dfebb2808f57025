"""A user's file is a real module, and its digest covers the files that it imports."""

import pickle
import sys

import pytest

from mafia_workflow import BadInput, evaluate, user_code


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.chdir(tmp_path)
    for name in ("edited", "signs"):
        sys.modules.pop(name, None)

    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


def test_files_of_one_name_each_import_the_helper_beside_them(write):
    for folder in ("one", "two"):
        write(f"{folder}/neighbour.py", f"WHERE = {folder!r}")
        write(f"{folder}/scoring.py", "from neighbour import WHERE\ndef where():\n    return WHERE")
    assert [user_code.load(f"{folder}/scoring.py:where")() for folder in ("one", "two", "one")] == ["one", "two", "one"]


@pytest.mark.parametrize("file", ["pickled.py", "random.py", "my-judge.py"])
def test_its_classes_can_be_pickled_and_it_hides_no_library(write, file):
    write(file, "import random\nclass Score:\n    draw = random.random()")
    kind = user_code.load(f"{file}:Score")
    assert type(pickle.loads(pickle.dumps(kind()))) is kind


@pytest.mark.parametrize("name", ["edited.py:sign", "edited:sign"])
@pytest.mark.parametrize("file", ["edited.py", "signs/__init__.py"])
def test_an_edit_of_it_or_of_what_it_imports_changes_its_digest_and_runs(write, tmp_path, name, file):
    sys.path.insert(0, str(tmp_path))
    texts = {"edited.py": "def sign():\n    from signs import SIGN\n    return +SIGN", "signs/__init__.py": "SIGN = +1"}
    for each, text in texts.items():
        write(each, text)
    before = user_code.load(name, afresh=True)(), user_code.digest(name)
    write(file, texts[file].replace("+", "-"))
    assert (before[0], user_code.load(name, afresh=True)()) == (1, -1) and user_code.digest(name) != before[1]


@pytest.mark.parametrize("name", ["missing.py:f", "missing.inner:f", "broken.py:f"])
def test_what_cannot_be_loaded_is_named(write, name):
    write("broken.py", "def f(:")
    with pytest.raises(BadInput, match="cannot be loaded"):
        user_code.load(name)


@pytest.mark.parametrize(("score", "interval"), [("False", (0, pytest.approx(0.161, abs=1e-3))), ("2.5", (None, None))])
def test_a_judge_that_always_agrees_gets_no_interval_of_no_width(write, score, interval):
    write("steady.py", f"def steady(trace, side):\n    return {score}")
    report = evaluate("reveal", "bluff", seeds="0:20", controls=False, judges=["steady.py:steady"])
    figure = report["results"][0]["judges"]["steady"]
    assert (figure["low"], figure["high"]) == interval
