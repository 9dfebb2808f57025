"""`mafia sweep`."""

import hashlib
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mafia_workflow.cli.common.tables import table
from mafia_workflow.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from mafia_workflow.config import Config

log = logging.getLogger(__name__)

_SETTINGS_HELP = "Settings. Commas list the values to sweep, as in seed=0,1,2. Brackets and quotes protect a comma."
_LONGEST_VALUE = 40
_LONGEST_NAME = 200
# An escaped comma, a quoted text, or any one character. A quotation mark inside a word opens nothing.
_PIECE = re.compile(r"""\\,|(?<!\w)"(?:\\.|[^"\\])*"|(?<!\w)'[^']*'|.""", re.DOTALL)


@dataclass(frozen=True)
class _Combination:
    config: "Config"
    # The overrides that tell it from the others.
    swept: str


def sweep(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder that gets one run for each combination.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[KEY=A,B]...", help=_SETTINGS_HELP)] = None,
    config: Annotated[Path, typer.Option(metavar="FILE", help="The settings.")] = Path("configs/config.yaml"),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the runs, and stop.")] = False,
) -> None:
    """Train every combination of some settings, one after another. The same command resumes."""
    combinations = list(_combinations(config, overrides or (), out.expanduser()))
    is_finished = _checked(combinations, loads_models=not dry_run)
    rows = []
    for number, (combination, finished) in enumerate(zip(combinations, is_finished, strict=True), 1):
        if finished:
            state = "finished before"
        elif dry_run:
            state = "to train"
        else:
            log.info("Run %d of %d: %s", number, len(combinations), combination.config.run_dir)
            state = "finished" if _trained(combination.config) else "failed"
        rows.append([Path(combination.config.run_dir).name, state])
    print(table(f"The runs in {out}", ["run", "state"], rows, names=2))
    failures = sum(state == "failed" for _, state in rows)
    if failures:
        raise RunFailed(f"{failures} of {len(rows)} runs failed. The same command tries those again.")
    if not dry_run:
        print(f"See their results with: mafia compare {out}")


def split_values(text: str) -> list[str]:
    """The values that commas separate, as in Hydra: not inside brackets or quotes, nor after a backslash."""
    values, depth = [""], 0
    for piece in _PIECE.findall(text):
        if piece == "," and depth == 0:
            values.append("")
            continue
        if piece in ("[", "{", "("):
            depth += 1
        elif piece in ("]", "}", ")"):
            depth -= 1
        values[-1] += "," if piece == "\\," else piece
    return [value.strip() for value in values]


def _combinations(path: Path, overrides: Sequence[str], out: Path) -> Iterator[_Combination]:
    """The seed changes slowest, so that a sweep that is cut short has every arm."""
    from mafia_workflow.config import load_config

    values = _values_by_key(overrides)
    order = sorted(values, key=lambda key: key != "seed")
    swept = sorted(key for key in values if len(values[key]) > 1)
    for chosen in product(*(values[key] for key in order)):
        value_of = dict(zip(order, chosen, strict=True))
        label = " ".join(f"{key}={value_of[key]}" for key in swept)
        try:
            config = load_config(path, [*(f"{key}={value_of[key]}" for key in values), f"run_dir={out}"])
        except BadInput as error:
            raise _blamed(label, error) from None
        # The seed is always in the name, so that more seeds can be added later.
        words = [f"{key}-{_in_a_name(value_of[key], values[key])}" for key in swept if key != "seed"]
        name = "_".join([*words, f"seed-{config.seed}"])
        if len(name) > _LONGEST_NAME:
            name = f"{name[:_LONGEST_NAME]}-{_digest(name)}"
        yield _Combination(config.model_copy(update={"run_dir": str(out / name)}), label)


def _values_by_key(overrides: Sequence[str]) -> dict[str, list[str]]:
    from mafia_workflow.config.yaml_file import PATH_KEYS

    by_key: dict[str, list[str]] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise BadInput(f"A setting looks like seed=0,1,2, with no spaces, not {override!r}.")
        key = key.lower() if key.count(".") < 2 else key
        values = split_values(text)
        if key == "run_dir":
            raise BadInput("run_dir: a sweep names its runs itself, in the folder that --out gives.")
        if by_key.pop(key, None):
            log.warning("%s is given more than once. Only the last counts. To sweep it, write %s=A,B.", key, key)
        if len(values) > 1 and ("" in values or len(set(values)) < len(values)):
            raise BadInput(f"{override} has an empty value, or one value twice.")
        # A path is not read as YAML, which is what takes the quotes off any other value.
        by_key[key] = [re.sub(r"""^(["'])(.*)\1$""", r"\2", each) if key in PATH_KEYS else each for each in values]
    return by_key


def _in_a_name(value: str, rivals: Sequence[str]) -> str:
    """A value as part of a folder's name. A digest is added where that would not tell it from another."""

    def plain(text: str) -> str:
        return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII)[-_LONGEST_VALUE:].rstrip("-")

    word = plain(value)
    is_unique = sum(plain(rival).lower() == word.lower() for rival in rivals) == 1
    word = word if value.startswith("-") else word.lstrip("-")
    return word if is_unique and word else f"{word}-{_digest(value)}".lstrip("-")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]


def _blamed(swept: str, error: Exception) -> BadInput:
    return BadInput(f"No run was started. With {swept}: {error}" if swept else str(error))


def _checked(combinations: Sequence[_Combination], loads_models: bool) -> list[bool]:
    """Raise the first problem of any combination. Returns whether each has finished already."""
    from mafia_workflow.run import has_finished
    from mafia_workflow.training.plan import Plan
    from mafia_workflow.training.records.monitors import check_installed

    is_finished = []
    for place, combination in enumerate(combinations):
        config = combination.config
        try:
            for earlier in combinations[:place]:
                if earlier.config.model_dump(exclude={"run_dir"}) == config.model_dump(exclude={"run_dir"}):
                    raise BadInput(f"the settings are the same as with {earlier.swept}.")
                if earlier.config.run_dir == config.run_dir:
                    raise BadInput(f"its folder would have the same name as that of {earlier.swept}.")
            if config.backbone == "debug":
                raise BadInput("backbone: `debug` trains nothing. It is for `mafia train`.")
            check_installed(config)
            plan = Plan.of(config)
            is_finished.append(has_finished(plan))
            if loads_models and not is_finished[-1]:
                from mafia_workflow.check.readiness import check_readiness

                check_readiness(plan, can_wait=True)
        except BadInput as error:
            raise _blamed(combination.swept, error) from None
    return is_finished


def _trained(config: "Config") -> bool:
    """Train one run. A failure is reported and passed over, but Ctrl-C stops the whole sweep."""
    from mafia_workflow.run import train

    try:
        train(config)
    except Exception as error:
        # A run that is interrupted saves its step, and then raises RunFailed.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise
        is_expected = isinstance(error, BadInput | RunFailed)
        log.error("%s failed: %s", config.run_dir, error, exc_info=not is_expected)
        return False
    return True
