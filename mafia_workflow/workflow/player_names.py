"""A player's name, such as `old=mimic:run:runs/a@8`, as fields. This is the only code that reads such text."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from mafia_workflow import user_code
from mafia_workflow.checkpoint_format import is_checkpoint, read_progress
from mafia_workflow.config import Config, parse_config
from mafia_workflow.errors import BadInput
from mafia_workflow.players.disguises import DISGUISES
from mafia_workflow.players.modifiers import MODIFIERS
from mafia_workflow.players.scripted.controls import CONTROLS
from mafia_workflow.rules import Side

# The name of the weights being trained.
POLICY = "policy"
# A mix's names for the auxiliary model, the weights being trained, and a draw from the run's newest checkpoints.
AUXILIARY, SELF, PAST = "auxiliary", "self", "past"
OF_THE_RUN = (AUXILIARY, SELF, PAST)
EXPORTED_SETTINGS = "mafia_workflow.yaml"
_SCHEMES = ("hf", "run", "openai")
_ALIASED = re.compile(r"(?P<alias>[^=:/\\]+)=(?P<player>.+)")


@dataclass(frozen=True)
class PlayerName:
    # A control, a model, a run's folder or the user's code.
    source: str
    # One of `_SCHEMES`, for a model.
    scheme: str = ""
    # Keys of `MODIFIERS`, the outermost first.
    wrappers: tuple[str, ...] = ()
    # A short name for tables.
    alias: str | None = None

    @classmethod
    def parse(cls, text: str) -> "PlayerName":
        """It opens no file, so the player may not exist."""
        text = text.strip()
        aliased = _ALIASED.fullmatch(text)
        file = text.partition(":")[0]
        # A path such as `seed=0/mine.py:Bot` has no alias.
        if aliased and not (file.endswith(".py") and Path(file).is_file()):
            return replace(cls.parse(aliased["player"]), alias=aliased["alias"].strip())
        first, colon, rest = text.partition(":")
        if colon and not rest and first in (*_SCHEMES, *MODIFIERS):
            raise BadInput(f"The player '{text}' needs a model or a folder after the colon.")
        if colon and first in MODIFIERS:
            return cls.parse(rest).under(first)
        if colon and first in _SCHEMES:
            return cls(rest, first)
        return cls(text.lower() if text.lower() in (*CONTROLS, *OF_THE_RUN) else text)

    @classmethod
    def of_weights(cls, model_path: str) -> "PlayerName":
        """The player that `model.path` names."""
        return cls.parse(model_path) if model_path.startswith("run:") else cls(model_path, "hf")

    def __str__(self) -> str:
        """The text without its alias."""
        return ":".join(filter(None, [*self.wrappers, self.scheme, self.source]))

    @property
    def label(self) -> str:
        return self.alias or str(self)

    @property
    def as_written(self) -> str:
        """The text with its alias."""
        return f"{self.alias}={self}" if self.alias else str(self)

    def under(self, *wrappers: str) -> "PlayerName":
        """This player inside these wrappers, the outermost first."""
        alias = self.alias and ":".join([*wrappers, self.alias])
        return replace(self, wrappers=(*wrappers, *self.wrappers), alias=alias)

    @property
    def word(self) -> str | None:
        """The source, if it is no model: a control, one of `OF_THE_RUN`, or the user's code."""
        return None if self.scheme else self.source

    @property
    def is_a_bare_path(self) -> bool:
        """Whether a setting that takes a model's path or a player has been given the path."""
        is_a_player = self.source in CONTROLS or user_code.names_code(self.source)
        return not (self.scheme or self.wrappers or is_a_player)

    @property
    def is_disguised(self) -> bool:
        return not DISGUISES.keys().isdisjoint(self.wrappers)

    def plays(self, side: Side) -> bool:
        if self.is_disguised:
            return side is Side.MAFIA
        return self.word not in CONTROLS or CONTROLS[self.source].side in (None, side)

    def stored_config(self) -> Config | None:
        """The settings that a `run:` player was trained with, or those that an `hf:` player was exported with."""
        if self.scheme == "run":
            return parse_config(run_and_step(self.source)[0] / "config.yaml")
        exported = Path(self.source, EXPORTED_SETTINGS).expanduser()
        return parse_config(exported) if self.scheme == "hf" and exported.is_file() else None

    def stored_edition(self) -> int | None:
        """The edition of the prompts that trained a run, an export or a checkpoint."""
        if config := self.stored_config():
            return config.workflow_args.edition
        folder = Path(self.source).expanduser()
        return read_progress(folder)["edition"] if self.scheme == "hf" and is_checkpoint(folder) else None


def run_and_step(text: str) -> tuple[Path, int | None]:
    match = re.fullmatch(r"(.+)@([0-9]{1,9}|champion)", text)
    run_dir = Path(match[1] if match else text).expanduser()
    if not run_dir.exists():
        raise BadInput(f"There is no run at {run_dir}. Train it first, or name another.")
    if not (run_dir / "config.yaml").is_file():
        raise BadInput(f"{run_dir} is not a run folder: it has no config.yaml.")
    if match and match[2] == "champion":
        try:
            return run_dir, int(json.loads((run_dir / "summary.json").read_bytes())["champion"])
        except (OSError, ValueError, LookupError, TypeError):
            raise BadInput(f"{run_dir} has no champion. A run names one with evaluation.league_games.") from None
    return run_dir, int(match[2]) if match else None
