"""Loading from a folder or the Hugging Face Hub: the cache first, and one clear line on failure."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import logging

from mafia_workflow.config.schema import Sampling
from mafia_workflow.engines.template import ChatTemplate
from mafia_workflow.errors import BadInput


def load(loader: Any, path: str, is_whole: Callable[[Any], bool] = lambda _: True, **options: Any) -> Any:
    logging.disable_progress_bar()
    source = str(Path(path).expanduser()) if path.startswith("~") else path
    if source.startswith(("/", ".")) and not Path(source).is_dir():
        raise BadInput(f"The model folder {path} does not exist.")
    # By its folder, because transformers asks the Hub about a name even with `local_files_only`.
    with suppress(OSError, ValueError):
        config = try_to_load_from_cache(source, "config.json") if not Path(source).is_dir() else None
        if isinstance(config, str) and is_whole(cached := loader.from_pretrained(Path(config).parent, **options)):
            return cached
    try:
        return loader.from_pretrained(source, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(f"The model '{path}' could not be loaded or downloaded: {cause}") from None


def without_weights(path: str) -> Any:
    """The model's shape, on the `meta` device. Only its config is fetched."""
    import torch
    from transformers import AutoModelForCausalLM

    config = load(AutoConfig, path)
    try:
        with torch.device("meta"):
            return AutoModelForCausalLM.from_config(config)
    except ValueError:
        raise BadInput(f"The model '{path}' is a {config.model_type}, which is no causal language model.") from None


@lru_cache(maxsize=8)
def load_any_tokenizer(path: str) -> Any:
    """It may have no chat template."""
    # With only config.json cached, transformers builds an empty tokenizer and reports no error.
    return load(AutoTokenizer, path, is_whole=lambda cached: bool(cached.chat_template))


@lru_cache(maxsize=8)
def load_tokenizer(path: str, adapter_folder: str | None = None) -> Any:
    if adapter_folder:
        return _adapters_tokenizer(path, Path(adapter_folder))
    tokenizer = load_any_tokenizer(path)
    if not tokenizer.chat_template:
        raise BadInput(f"The model '{path}' has no chat template. Use an instruction-tuned model.")
    return tokenizer


def _adapters_tokenizer(base: str, folder: Path) -> Any:
    """What the adapter's folder lacks comes from its base, which may have no chat template of its own."""
    has_tokenizer = (folder / "tokenizer_config.json").is_file()
    tokenizer = load(AutoTokenizer, str(folder)) if has_tokenizer else copy(load_any_tokenizer(base))
    if (template := folder / "chat_template.jinja").is_file():
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    tokenizer.chat_template = tokenizer.chat_template or load_tokenizer(base).chat_template
    if len(tokenizer) > load(AutoConfig, base).get_text_config().vocab_size:
        raise BadInput(f"The tokenizer in {folder} has tokens that '{base}' lacks. Merge the adapter with PEFT first.")
    return tokenizer


@lru_cache(maxsize=8)
def chat_template(
    path: str, sampling: Sampling, most_tokens: int | None = None, adapter_folder: str | None = None
) -> ChatTemplate:
    """For prompts that leave room for a reply within `context_tokens` and the engine's `most_tokens`."""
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
    """Such a model picks its rotary frequencies by the longest sequence in the batch."""
    rope_type = (getattr(config, "rope_parameters", None) or {}).get("rope_type")
    return rope_type in ("dynamic", "longrope")


def longrope_limit(config: Any) -> int | None:
    """The longest sequence that gets LongRoPE's short frequencies.

    Dynamic RoPE needs no such care: it changes only beyond the model's context, which no prompt passes.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else None


def _stop_ids(path: str) -> list[int]:
    try:
        ids = load(GenerationConfig, path).eos_token_id
    except BadInput:  # Not every model has a generation config.
        ids = getattr(load(AutoConfig, path), "eos_token_id", None)
    return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)
