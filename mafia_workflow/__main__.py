"""`python -m mafia_workflow` is the `mafia` command."""

from mafia_workflow.cli import main

if __name__ == "__main__":
    main()
