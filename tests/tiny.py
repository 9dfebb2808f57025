"""Tiny random models, built on the spot, that go through the real transformers classes."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from mafia_workflow.config.schema import Style
from mafia_workflow.players.prompting.phrasebook import phrases_for
from mafia_workflow.rules.settings import NAMES

SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LABEL = "Answer: "
# A speech needs its quotation marks, and a vote may have them.
QUOTED_NAMES = [f'"{name}"' for name in NAMES]
CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# Like Qwen3's: old reasoning is dropped, and an empty block switches thinking off.
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ m.content.split('</think>')[-1].lstrip() if m.role == 'assistant' else m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}{% endif %}"
)

# What a family needs beside the usual shape. Those with two kinds of layer get one of each.
SHAPES = {
    "qwen3_5": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "head_dim": 32,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 1e4,
            "partial_rotary_factor": 0.25,
            "mrope_section": [2, 1, 1],
            "mrope_interleaved": True,
        },
    },
    "gemma4": {
        "layer_types": ["sliding_attention", "full_attention"],
        "global_head_dim": 16,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": 2048,
    },
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2},
}
# These are published as multimodal models, with the text model inside.
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TOWERS = {
    "qwen3_5": {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2, "out_hidden_size": 32},
    "gemma3": TOWER,
    "gemma4": TOWER | {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 16},
}


def small_vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    # The first edition's words, so that the stored runs' model stays the same.
    styles = Style(edition=1), Style(edition=1, prompt="compact")
    text = [phrase for style in styles for key, phrase in phrases_for(style).items() if "rules.fixed" not in key]
    text += [f"{name} {name}" for name in NAMES] * 5
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1024, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(text, trainer)
    return tokenizer


def build(folder, architecture="llama", template=CHAT, vocabulary=small_vocabulary, layers=2, head_dim=8, **settings):
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary(), chat_template=template)
    tokenizer.add_special_tokens({"eos_token": SPECIALS[2], "pad_token": SPECIALS[0]})
    tokenizer.add_tokens(SPECIALS[1], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    shape = {"hidden_size": 32, "num_hidden_layers": layers, "num_attention_heads": 4}
    shape |= {"max_position_embeddings": 4096, "initializer_range": 0.1}
    if architecture != "gpt2":
        shape |= {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": head_dim}
    if architecture == "qwen3_moe":
        shape |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    if architecture == "smollm3":
        shape |= {"no_rope_layer_interval": 2}
    if architecture == "granite":
        shape |= {"embedding_multiplier": 12.0, "residual_multiplier": 0.22, "logits_scaling": 2.0}
    ids = {
        "eos_token_id": tokenizer.eos_token_id,
        "bos_token_id": None,
        "pad_token_id": tokenizer.pad_token_id,
    }
    shape |= {"vocab_size": len(tokenizer), **ids, **SHAPES.get(architecture, {}), **settings}
    kind = transformers.AutoModelForCausalLM
    if architecture in TOWERS:
        shape, kind = (
            {"text_config": shape, "vision_config": TOWERS[architecture]},
            transformers.AutoModelForImageTextToText,
        )
    config = transformers.AutoConfig.for_model(architecture, **shape)
    torch.manual_seed(0)
    model = kind.from_config(config)
    # Biases start at 0 and norms at 1, which would hide one that is left out.
    for weight in model.parameters():
        if weight.dim() == 1 and architecture != "llama":
            weight.data += 0.2 * torch.randn_like(weight)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def vocabulary_with_answers():
    tokenizer = small_vocabulary()
    tokenizer.add_tokens([LABEL, *QUOTED_NAMES])
    return tokenizer


def build_name_sayer(folder, players, **shape):
    """A tiny model that answers anything with "Answer: " and a random name in quotes, which is mostly legal.

    A reply is three tokens, with its end.
    """
    build(folder, vocabulary=vocabulary_with_answers, **shape)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    names = torch.tensor(tokenizer.convert_tokens_to_ids(QUOTED_NAMES[:players]))
    chat = [{"role": "user", "content": ""}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False, tokenize=False)
    opening = torch.tensor(tokenizer.encode(prompt[prompt.rindex("<|im_start|>") :])).expand(32, -1)
    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(80):
        reply = torch.tensor([tokenizer.convert_tokens_to_ids(LABEL), 0, tokenizer.eos_token_id]).repeat(32, 1)
        reply[:, 1] = names[torch.randint(players, (32,))]
        ids = torch.cat([torch.randint(len(tokenizer), (32, 24)), opening, reply], 1)
        logits = model(ids[:, :-1], logits_to_keep=3).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), reply.flatten()).backward()
        optimiser.step()
        optimiser.zero_grad()
    model.save_pretrained(folder)
    return str(folder)
