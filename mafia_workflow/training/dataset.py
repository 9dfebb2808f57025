"""A run's seed files as deals: each row's seed, with the table that it is played at."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mafia_workflow.config import Config
from mafia_workflow.config.ineffective import ineffective_rules
from mafia_workflow.errors import BadInput
from mafia_workflow.files import or_shipped
from mafia_workflow.rules import Role, Rules, chance
from mafia_workflow.seeds import Row, game_seed, read_rows, step_places

log = logging.getLogger(__name__)


class Table(NamedTuple):
    """A set of rules, with the roles that are trained there. It has a name only under `dataset.rules_by_row`."""

    name: str
    rules: Rules
    trainable: frozenset[Role]

    @classmethod
    def usual(cls, config: Config) -> "Table":
        return cls("", config.game_rules, config.trainable_roles)

    @property
    def tags(self) -> dict[str, str]:
        """What a trace's context says of it."""
        return {"table": self.name} if self.name else {}


class Deal(NamedTuple):
    seed: int
    table: Table


def read_dataset(config: Config) -> tuple[list[Deal], list[Deal]]:
    """The training deals and the held-out ones."""
    paths = or_shipped(config.dataset.train), or_shipped(config.dataset.eval)
    (train, ignored), (held_out, also_ignored) = (read_rows(path, config.dataset.rules_by_row) for path in paths)
    if shared := sorted({row.seed for row in train} & {row.seed for row in held_out}):
        raise BadInput(
            f"{paths[0]} and {paths[1]} overlap in {len(shared)} seeds (the first is {shared[0]}). "
            "Held-out games must not be trained on."
        )
    if names := ignored | also_ignored:
        hint = " To play by a row's rules, set dataset.rules_by_row: true." if names & {"preset", "rules"} else ""
        log.warning("These fields of the seed files are ignored: %s.%s", ", ".join(map(repr, sorted(names)[:20])), hint)
    tables = _Tables(config)
    deals = tables.deals(train, paths[0]), tables.deals(held_out, paths[1])
    tables.warn_of_settings_that_none_uses()
    return deals


def step_deals(deals: Sequence[Deal], step: int, batch_size: int, run_seed: int | None = None) -> list[Deal]:
    """The deals of one step. Without `run_seed`, rows are taken in file order.

    With it, each epoch has an order of its own, and the new games of later epochs differ from run to run.
    That makes runs with different seeds independent replicates.
    """
    chosen = []
    for epoch, place in step_places(len(deals), step, batch_size):
        if run_seed is None:
            seed, table = deals[place]
        else:
            seed, table = deals[_row_order(len(deals), run_seed, epoch)[place]]
            seed = chance.number(seed, "run", run_seed) if epoch else seed
        chosen.append(Deal(game_seed(seed, epoch), table))
    return chosen


@lru_cache(maxsize=4)
def _row_order(rows: int, run_seed: int, epoch: int) -> list[int]:
    return sorted(range(rows), key=lambda row: chance.number(run_seed, "order", epoch, row))


class _Tables:
    """Rows that come to the same rules share a table, which is named after the first of them."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._by_name: dict[str, Table] = {}
        self._by_rules: dict[Rules, Table] = {}

    def deals(self, rows: Sequence[Row], path: Path) -> list[Deal]:
        if not self._config.dataset.rules_by_row:
            usual = Table.usual(self._config)
            return [Deal(row.seed, usual) for row in rows]
        lines: dict[Deal, int] = {}
        for row in rows:
            try:
                deal = Deal(row.seed, self._table(row))
            except BadInput as error:
                raise BadInput(f"{path}, line {row.line}: {error}") from None
            if deal in lines:
                raise BadInput(f"{path}, line {row.line}: seed {row.seed} has these rules on line {lines[deal]} too.")
            lines[deal] = row.line
        return list(lines)

    def warn_of_settings_that_none_uses(self) -> None:
        unused = [dict(ineffective_rules(table.rules, self._config.rules)) for table in self._by_name.values()]
        for key in sorted({key for keys in unused for key in keys}):
            if all(key in keys for keys in unused):
                log.warning("%s has no effect at any row's table.", key)

    def _table(self, row: Row) -> Table:
        preset = row.preset or self._config.workflow_args.preset
        name = " ".join([preset, *(f"{key}={str(value).lower()}" for key, value in sorted(row.rules.items()))])
        if name not in self._by_name:
            rules = self._config.rules_with(preset, row.rules)
            for key, reason in ineffective_rules(rules, row.rules):
                log.warning("In the rows of '%s', %s has no effect %s.", name, key, reason)
            table = Table(name, rules, self._config.trainable_roles_in(rules))
            self._by_name[name] = self._by_rules.setdefault(rules, table)
        return self._by_name[name]
