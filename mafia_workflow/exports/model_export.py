"""A checkpoint as a folder that transformers loads, in version 5 and in 4.57."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mafia_workflow.checkpoint_format import Adapter, write_adapter
from mafia_workflow.engines.model_identity import identity_of
from mafia_workflow.errors import BadInput
from mafia_workflow.files import os_errors_of_rust, write_whole
from mafia_workflow.rules import Rules
from mafia_workflow.workflow.specs import PlayerSpec
from mafia_workflow.workflow.starting_weights import location_note

_Settings = dict[str, Any]


def export_model(spec: PlayerSpec, folder: Path, merge: bool) -> None:
    """Write an adapter or whole weights, with the tokenizer and the tokens that end a turn."""
    save_tokenizer(spec, folder)
    with os_errors_of_rust():
        if spec.adapter and not merge:
            _save_adapter(spec.adapter, spec.model, folder)
        else:
            _whole_model(spec).save_pretrained(folder)
    _save_stop_tokens(spec, folder)


def save_tokenizer(spec: PlayerSpec, folder: Path) -> None:
    from mafia_workflow.engines import pretrained

    with os_errors_of_rust():
        pretrained.load_tokenizer(spec.model, spec.tokenizer_folder).save_pretrained(folder)


def _save_adapter(adapter: Adapter, model: str, folder: Path) -> None:
    """Write an adapter that identifies its base, and holds no path of this machine."""
    from transformers import AutoConfig

    from mafia_workflow.engines import lora, pretrained

    adapter = lora.for_export(adapter, pretrained.load(AutoConfig, model))
    base = identity_of(model)
    base.write(folder)
    if not base.sha256:
        write_adapter(folder, adapter.on_base(base.name, base.revision))
        return
    write_adapter(folder, adapter.on_base(_relative_name(Path(model))))
    with suppress(BadInput):  # Without the note, the export still finds its base by that name.
        write_whole(location_note(base), model)


def _relative_name(model: Path) -> str:
    """A folder's path from the working directory if it lies there, and otherwise its last name.

    It begins with `./`, so that no library takes it for the name of somebody's model on the Hub.
    """
    here = Path.cwd()
    is_below = model.is_relative_to(here) and here not in Path.home().parents
    return f"./{model.relative_to(here).as_posix() if is_below else model.name}"


def _whole_model(spec: PlayerSpec) -> Any:
    from transformers import AutoModelForCausalLM

    from mafia_workflow.engines import pretrained
    from mafia_workflow.engines.transformers.adapters import Adapters

    if spec.adapter is None:
        return pretrained.load(AutoModelForCausalLM, spec.model, dtype="auto")
    # In float32, because bfloat16 would round a small update away.
    adapters = Adapters(pretrained.load(AutoModelForCausalLM, spec.model, dtype="float32"), spec.model)
    adapters.load("exported", spec.adapter)
    model = adapters.merged("exported")
    setattr(model.config, pretrained.MERGED, True)
    return model


def _save_stop_tokens(spec: PlayerSpec, folder: Path) -> None:
    """Make `generate` stop where turns ended in training. A base's own settings may not list that token."""
    from mafia_workflow.engines import pretrained

    template = pretrained.chat_template(spec.model, spec.sampling, sys.maxsize, spec.tokenizer_folder)
    others = template.stop_ids - {template.end_of_turn, None}
    settings = json.loads(pretrained.generation_config(spec.model).to_json_string())
    # With this mark, transformers would take the stop tokens from config.json.
    settings.pop("_from_model_config", None)
    settings["eos_token_id"] = [template.end_of_turn, *sorted(others)]
    (folder / "generation_config.json").write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")


def write_chat_template(spec: PlayerSpec, rules: Rules, folder: Path) -> None:
    """Replace the base's chat template with the one that the model played with."""
    from mafia_workflow.engines import pretrained

    # A choice or a short speech leaves no room to think.
    never_thinks = spec.style.answer == "choice" and (spec.style.speech_tokens or rules.speech == "claims")
    sampling = spec.sampling.model_copy(update={"thinking": False}) if never_thinks else spec.sampling
    template = pretrained.chat_template(spec.model, sampling, sys.maxsize, spec.tokenizer_folder)
    (folder / "chat_template.jinja").write_text(template.source, encoding="utf-8")


def add_transformers_4_names(folder: Path) -> None:
    """Add the old names of settings that transformers 5 renamed. Version 4 would take its defaults, or fail."""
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
