"""Train a model: the same as `mafia train`."""

from mafia_workflow.cli import run_alone
from mafia_workflow.cli.train import train

if __name__ == "__main__":
    run_alone(train)
