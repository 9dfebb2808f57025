"""Loading from a folder or the Hugging Face Hub: the cache first, and one clear line on failure."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils.logging import disable_progress_bar

from mafia_workflow.config.schema import Local, Sampling
from mafia_workflow.engines.model_identity import Stamp, stamp
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.errors import BadInput

log = logging.getLogger(__name__)

# This key is true in the config.json of a model into which we merged an adapter.
MERGED = "has_merged_adapter"


def load(loader: Any, path: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any) -> Any:
    """Call `loader.from_pretrained`. `is_whole` says whether what the cache gave is all that is needed."""
    if loader is AutoModelForCausalLM:
        return _load_every_weight(path, options)
    return _from_pretrained(loader, path, is_whole, options)


def _load_every_weight(path: str, options: dict[str, Any]) -> Any:
    """transformers gives random values to a weight that the files lack, and only logs that."""
    # Otherwise a weight of the wrong shape raises an error that does not name it.
    reporting = {"output_loading_info": True, "ignore_mismatched_sizes": True}
    model, report = _from_pretrained(AutoModelForCausalLM, path, lambda _: True, options | reporting)
    if missing := sorted(report["missing_keys"]):
        renamed = sorted(key for key in report["unexpected_keys"] if key.endswith(missing[0]))
        hint = f" They have {renamed[0]}: save the model without its wrapper's prefix." if renamed else ""
        raise BadInput(f"The files of '{path}' lack {len(missing)} of the model's weights, such as {missing[0]}.{hint}")
    if misshapen := sorted(key for key, *_ in report["mismatched_keys"]):
        raise BadInput(f"In '{path}', the weight {misshapen[0]} has another shape than config.json gives it.")
    warn_of_rounding(path, model.config, str(model.dtype))
    return model


def keeping_merges(settings: Local, paths: Iterable[str]) -> Local:
    """These settings, in float32 if a model has a merged adapter and the precision is ours to choose."""
    # On a GPU, vLLM's adapters need bfloat16.
    if settings.dtype != "auto" or settings.engine == "vllm" or settings.vllm_url:
        return settings
    for path in paths:
        if getattr(load(AutoConfig, path), MERGED, False):
            log.info("%s has a merged adapter, so it runs in float32. local.dtype chooses.", path)
            return settings.model_copy(update={"dtype": "float32"})
    return settings


def warn_of_rounding(path: str, config: Any, dtype: str) -> None:
    if getattr(config, MERGED, False) and not dtype.endswith("float32"):
        log.warning(
            "%s has a merged adapter, and bfloat16 rounds much of a small update away. "
            "Use the adapter itself, or set local.dtype=float32.",
            path,
        )


def _from_pretrained(loader: Any, path: str, is_whole: Callable[[Any], bool], options: dict[str, Any]) -> Any:
    disable_progress_bar()
    source = str(Path(path).expanduser()) if path.startswith("~") else path
    if source.startswith(("/", ".")) and not Path(source).is_dir():
        raise BadInput(f"The model folder {path} does not exist.")
    # By its folder, because transformers asks the Hub about a name even with `local_files_only`.
    with suppress(OSError, ValueError, SafetensorError):
        config = try_to_load_from_cache(source, "config.json") if not Path(source).is_dir() else None
        if isinstance(config, str) and is_whole(cached := loader.from_pretrained(Path(config).parent, **options)):
            return cached
    try:
        return loader.from_pretrained(source, **options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"The model '{path}' could not be loaded or downloaded: {cause}") from None


def without_weights(path: str) -> Any:
    """The model's shape, on the `meta` device. Only its config is fetched."""
    import torch

    config = load(AutoConfig, path)
    try:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config)
    except ValueError:
        raise BadInput(f"The model '{path}' is a {config.model_type}, which is no causal language model.") from None


def load_any_tokenizer(path: str) -> Any:
    """A model's tokenizer, which may have no chat template. It is read again when its folder has changed."""
    return _tokenizer(path, stamp(path))


@lru_cache(maxsize=8)
def _tokenizer(path: str, _files: Stamp) -> Any:
    # With only config.json cached, transformers builds an empty tokenizer and reports no error.
    return load(AutoTokenizer, path, is_whole=lambda cached: bool(cached.chat_template))


def load_tokenizer(path: str, adapter_folder: str | None = None) -> Any:
    """The tokenizer and chat template of a model, or those that were saved with an adapter for it."""
    if adapter_folder:
        return _adapters_tokenizer(path, Path(adapter_folder), stamp(path) + stamp(adapter_folder))
    tokenizer = load_any_tokenizer(path)
    if not tokenizer.chat_template:
        raise BadInput(f"The model '{path}' has no chat template. Use an instruction-tuned model.")
    return tokenizer


@lru_cache(maxsize=8)
def _adapters_tokenizer(base: str, folder: Path, _files: Stamp) -> Any:
    """The tokenizer in an adapter's folder.

    What the adapter's folder lacks comes from its base, which may have no chat template of its own.
    """
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    tokenizer = load(AutoTokenizer, str(folder)) if has_tokenizer else copy(load_any_tokenizer(base))
    if (template := folder / "chat_template.jinja").is_file():
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    tokenizer.chat_template = tokenizer.chat_template or load_tokenizer(base).chat_template
    if len(tokenizer) > load(AutoConfig, base).get_text_config().vocab_size:
        raise BadInput(f"The tokenizer in {folder} has tokens that '{base}' lacks. Merge the adapter with PEFT first.")
    return tokenizer


def chat_template(
    path: str, sampling: Sampling, most_tokens: int | None = None, adapter_folder: str | None = None
) -> ChatTemplate:
    """A template whose prompts leave room for a reply within `context_tokens` and the engine's `most_tokens`."""
    return _chat_template(path, sampling, most_tokens, adapter_folder, stamp(path) + stamp(adapter_folder))


@lru_cache(maxsize=8)
def _chat_template(
    path: str, sampling: Sampling, most_tokens: int | None, adapter_folder: str | None, _files: Stamp
) -> ChatTemplate:
    context = min(limit for limit in (sampling.context_tokens, most_tokens) if limit)
    tokenizer = load_tokenizer(path, adapter_folder)
    return ChatTemplate(tokenizer, context - sampling.max_reply_tokens, sampling.thinking, _stop_ids(path))


def head_channels(config: Any) -> int:
    """The width of one attention head."""
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def has_sliding_window(config: Any) -> bool:
    # Mistral lists no layer types: its window applies to all of them.
    layer_types = getattr(config, "layer_types", None) or ["sliding_attention"]
    return bool(getattr(config, "sliding_window", None)) and "sliding_attention" in layer_types


def rope_depends_on_length(config: Any) -> bool:
    """Whether a model picks its rotary frequencies by the longest sequence in the batch."""
    rope_type = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return rope_type in ("dynamic", "longrope")


def longrope_limit(config: Any) -> int | None:
    """The longest sequence that gets LongRoPE's short frequencies.

    Dynamic RoPE needs no such care: it changes only beyond the model's context, which no prompt passes.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def generation_config(path: str) -> Any:
    try:
        return load(GenerationConfig, path)
    except BadInput:  # Not every model has one.
        return GenerationConfig.from_model_config(load(AutoConfig, path))


def _stop_ids(path: str) -> list[int]:
    ids = generation_config(path).eos_token_id
    return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)
