"""The families of model that cannot run here, and why. docs/gpu.md has the table."""

from transformers import AutoConfig

from mafia_workflow.engines import pretrained
from mafia_workflow.errors import BadInput

# By the `model_type` of the text model.
_NOWHERE = {
    "gpt_oss": "its replies come in channels, which a seat's chat cannot hold. It can play as openai:MODEL@URL",
}
_NOT_ON_VLLM = {
    "gemma4_text": "vLLM 0.22.1 cannot read its config. Use the local backbone, with local.engine: transformers",
}


def refuse_unsupported(path: str, on_vllm: bool) -> None:
    """Raise `BadInput` for a model of such a family. Only its config is fetched."""
    family = pretrained.load(AutoConfig, path).get_text_config().model_type
    reasons = _NOWHERE | (_NOT_ON_VLLM if on_vllm else {})
    if family in reasons:
        raise BadInput(f"The model '{path}' is a {family.removesuffix('_text')}, and {reasons[family]}.")
