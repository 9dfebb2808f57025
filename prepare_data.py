"""Write the seed files: the same as `mafia prepare-data`."""

from mafia_workflow.cli import run_alone
from mafia_workflow.cli.prepare_data import prepare_data

if __name__ == "__main__":
    run_alone(prepare_data)
