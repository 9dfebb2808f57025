"""From our settings to a running Trinity backbone. Trinity is imported only once the quick checks have passed."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path

import yaml

from mafia_workflow import ray_cluster
from mafia_workflow.backbones.trinity.settings import schema
from mafia_workflow.backbones.trinity.settings.budget import Budget
from mafia_workflow.backbones.trinity.settings.translation import Settings, job_folder, translate
from mafia_workflow.engines.vllm.environment import KERNEL_CHOICES
from mafia_workflow.files import write_whole
from mafia_workflow.training.backbone import Backbone
from mafia_workflow.training.plan import Plan

log = logging.getLogger(__name__)


def describe(plan: Plan) -> str:
    """What `--dry-run` adds for this backbone."""
    settings = translate(plan)
    if schema.is_installed():
        schema.parsed(settings)
        checked = "They match Trinity's schema."
    else:
        checked = f"They were not checked against Trinity's schema, which needs: {schema.INSTALL}"
    return f"---\n# Trinity's settings. {checked}\n{yaml.safe_dump(settings, sort_keys=False)}\n# {Budget.of(settings)}"


@contextmanager
def open_backbone(plan: Plan, checkpoint: Path | None) -> Iterator[Backbone]:
    config = plan.config
    settings = translate(plan) | {"ray_namespace": f"mafia-{secrets.token_hex(6)}"}
    environment = ray_cluster.passed_on(*config.hosted.key_variables, "TINKER_API_KEY")
    environment |= KERNEL_CHOICES | _trinity_variables(settings)
    with ray_cluster.connect(environment, namespace=settings["ray_namespace"], log_to_driver=False):
        schema.parsed(settings)
        log.info("Starting Trinity's trainer and engines. This takes a few minutes.")
        write_whole(job_folder(config) / "config.yaml", yaml.safe_dump(settings, sort_keys=False))
        with _started(plan, settings, checkpoint) as backbone:
            yield backbone


@contextmanager
def _started(plan: Plan, settings: Settings, checkpoint: Path | None) -> Iterator[Backbone]:
    logs = job_folder(plan.config) / "log"
    logs.mkdir(exist_ok=True)
    with ExitStack() as stack:
        # Trinity's loggers keep the stream that is standard output when they are made.
        with redirect_stdout(stack.enter_context((logs / "start.log").open("a"))):
            from mafia_workflow.backbones.trinity.backbone import TrinityBackbone

            backbone = stack.enter_context(closing(TrinityBackbone(plan, schema.validated(settings))))
            backbone.start(checkpoint)
        yield backbone


def _trinity_variables(settings: Settings) -> dict[str, str]:
    """What Trinity's launcher would pass to its workers."""
    options = {"level": "INFO"} | settings.get("log", {})
    variables = {
        "TRINITY_LOG_DIR": f"{settings['checkpoint_root_dir']}/{settings['name']}/log",
        "TRINITY_LOG_LEVEL": options["level"],
        "TRINITY_LOG_NODE_IP": str(int(options.get("group_by_node", False))),
    }
    tinker = settings["model"].get("tinker")
    return variables | ({"TINKER_BASE_URL": tinker["base_url"]} if tinker else {})
