"""What a run's settings take from the run that they resume, or from the weights that they start from."""

from contextlib import suppress

from mafia_workflow.config import Config
from mafia_workflow.config.added_keys import as_resumed, with_defaults
from mafia_workflow.errors import BadInput
from mafia_workflow.training.records.run_folder import RunFolder
from mafia_workflow.workflow.specs import stored_edition


def with_inherited_settings(config: Config) -> Config:
    folder = RunFolder(config)
    if folder.holds_a_run():
        return as_resumed(config, folder.stored_config())
    path = config.model.path
    # Weights that cannot be found are reported where they are loaded, with the setting's name.
    with suppress(BadInput):
        if edition := stored_edition(path if path.startswith("run:") else f"hf:{path}"):
            return with_defaults(config, {"workflow_args.edition": edition})
    return config
