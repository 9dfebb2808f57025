"""Train a model: the same as `mafia train`."""

from mafia_workflow.cli import main_train

if __name__ == "__main__":
    main_train()
