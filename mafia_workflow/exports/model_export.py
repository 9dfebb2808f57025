"""A checkpoint as a folder that transformers loads, in version 5 and in 4.57."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mafia_workflow.checkpoint_format import write_adapter
from mafia_workflow.files import os_errors_of_rust
from mafia_workflow.workflow.specs import PlayerSpec

_Settings = dict[str, Any]


def export_model(spec: PlayerSpec, folder: Path, merge: bool) -> None:
    """An adapter, or whole weights, with the tokenizer."""
    from mafia_workflow.engines import pretrained

    with os_errors_of_rust():
        pretrained.load_tokenizer(spec.model, spec.tokenizer_folder).save_pretrained(folder)
        if spec.adapter and not merge:
            write_adapter(folder, spec.adapter)
        else:
            _whole_model(spec).save_pretrained(folder)


def _whole_model(spec: PlayerSpec) -> Any:
    from transformers import AutoModelForCausalLM

    from mafia_workflow.engines import pretrained
    from mafia_workflow.engines.transformers.adapters import Adapters

    if spec.adapter is None:
        return pretrained.load(AutoModelForCausalLM, spec.model, dtype="auto")
    # In float32, because bfloat16 would round a small update away.
    adapters = Adapters(pretrained.load(AutoModelForCausalLM, spec.model, dtype="float32"), spec.model)
    adapters.load("exported", spec.adapter)
    return adapters.merged("exported")


def add_transformers_4_names(folder: Path) -> None:
    """Version 5 has renamed some settings. Version 4 would take its defaults for them, or fail."""
    _rewrite(folder / "tokenizer_config.json", _tokenizer_for_both)
    if (folder / "config.json").is_file():
        _rewrite(folder / "config.json", _model_for_both)


def _rewrite(path: Path, change: Callable[[_Settings], _Settings]) -> None:
    path.write_text(json.dumps(change(json.loads(path.read_bytes())), indent=2) + "\n", encoding="utf-8")


def _tokenizer_for_both(settings: _Settings) -> _Settings:
    if isinstance(settings.get("extra_special_tokens"), list):
        settings["additional_special_tokens"] = settings.pop("extra_special_tokens")
    # This class takes tokenizer.json as it is. A model's own class may look for files that version 5 does not write.
    return settings | {"tokenizer_class": "PreTrainedTokenizerFast"}


def _model_for_both(settings: _Settings) -> _Settings:
    if isinstance(settings.get("text_config"), dict):
        settings["text_config"] = _model_for_both(settings["text_config"])
    rope = dict(settings.get("rope_parameters") or {})
    if "full_attention" in rope:  # Each kind of layer has its own, as in Gemma 3.
        if "sliding_attention" in rope:
            settings["rope_local_base_freq"] = rope["sliding_attention"]["rope_theta"]
        rope = dict(rope["full_attention"])
    for name in ("rope_theta", "partial_rotary_factor"):
        if name in rope:
            settings[name] = rope.pop(name)
    if rope.get("rope_type", "default") != "default":
        settings["rope_scaling"] = rope
    if rope.get("rope_type") == "longrope" and settings["model_type"] == "phi3":  # It allows no other key.
        settings["rope_scaling"] = {"type": "longrope", **{key: rope[key] for key in ("short_factor", "long_factor")}}
    return settings
