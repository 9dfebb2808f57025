"""Write the seed files: the same as `mafia prepare-data`."""

from mafia_workflow.cli import main_prepare_data

if __name__ == "__main__":
    main_prepare_data()
