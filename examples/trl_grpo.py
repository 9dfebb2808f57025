"""TRL's GRPO trainer learns one seat of Mafia through the OpenEnv server's chat mode.

    pip install -e ".[openenv,examples]"
    mafia serve --town coordinated &
    python examples/trl_grpo.py --model Qwen/Qwen2.5-0.5B-Instruct --seat mafia

A rollout is one game. Its completion is all of the seat's replies with the moderator's messages between them,
and `env_mask` keeps those messages out of the loss.
"""

import json
from dataclasses import dataclass, field
from typing import Any

import typer

from mafia_workflow import telemetry

telemetry.silence()  # Before TRL is imported.

import torch  # noqa: E402
from datasets import Dataset  # noqa: E402
from trl import GRPOConfig, GRPOTrainer  # noqa: E402

from openenv_bridge import MafiaAction, MafiaEnv  # noqa: E402

ILLEGAL_MOVE_PENALTY = 0.1


@dataclass
class Rollout:
    prompt_ids: list[int]
    completion_ids: list[int] = field(default_factory=list)
    # 1 for a token that the model sampled, and 0 for the moderator's.
    env_mask: list[int] = field(default_factory=list)
    reward: float = 0.0

    def add(self, ids: list[int], sampled: bool) -> None:
        self.completion_ids += ids
        self.env_mask += [int(sampled)] * len(ids)


def play(env: Any, options: dict[str, Any], trainer: GRPOTrainer, reply_tokens: int) -> Rollout:
    """Play one game. The sampled ids are kept, so the chat template must only ever append, as Qwen2.5's does."""
    tokenizer = trainer.processing_class

    def rendered(messages: list[dict[str, str]]) -> str:
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    result = env.reset(chat=True, **options)
    rollout = Rollout(tokenizer.encode(rendered(result.observation.messages), add_special_tokens=False))
    while not result.done:
        ids = torch.tensor([rollout.prompt_ids + rollout.completion_ids], device=trainer.model.device)
        whole_distribution = {"do_sample": True, "top_k": 0, "top_p": 1.0, "repetition_penalty": 1.0}
        output = trainer.model.generate(
            ids, max_new_tokens=reply_tokens, temperature=trainer.temperature, use_cache=True, **whole_distribution
        )
        reply_ids = output[0, ids.shape[1] :].tolist()
        rollout.add(reply_ids, sampled=True)
        reply, cut_off = tokenizer.decode(reply_ids, skip_special_tokens=True), reply_ids[-1] != tokenizer.eos_token_id
        so_far = rendered(result.observation.messages) + reply + ("" if cut_off else tokenizer.eos_token)
        result = env.step(MafiaAction(reply=reply, cut_off=cut_off))
        if not result.done:
            news = rendered(result.observation.messages)
            if not news.startswith(so_far):
                raise ValueError("This model's chat template rewrites earlier turns. Use one that only appends.")
            rollout.add(tokenizer.encode(news[len(so_far) :], add_special_tokens=False), sampled=False)
            rollout.reward -= ILLEGAL_MOVE_PENALTY * (result.observation.events[-1].kind == "warning")
    rollout.reward += result.reward
    return rollout


def game_reward(reward: list[float], **_: Any) -> list[float]:
    return reward


def main(
    model: str = "Qwen/Qwen2.5-0.5B-Instruct",
    url: str = "http://127.0.0.1:8000",
    seat: str = "mafia",
    steps: int = 100,
    group_size: int = 8,
    reply_tokens: int = 64,
    out: str = "runs/trl",
) -> None:
    # The seat must get a turn. Mafia always does, and with day first, so does every other.
    games = [{"seed": seed, "seat": seat, "discussion_rounds": 1, "first_phase": "day"} for seed in range(steps)]
    with MafiaEnv(url).sync() as env:

        def rollout_func(prompts: list[str], trainer: GRPOTrainer) -> dict[str, Any]:
            trainer.model.eval()
            rollouts = [play(env, json.loads(prompt), trainer, reply_tokens) for prompt in prompts]
            trainer.model.train()
            return {name: [vars(each)[name] for each in rollouts] for name in vars(rollouts[0])} | {"logprobs": None}

        config = GRPOConfig(
            output_dir=out,
            max_steps=steps,
            num_generations=group_size,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=group_size,
            learning_rate=1e-6,
            logging_steps=1,
            bf16=torch.cuda.is_available(),
            report_to="none",
        )
        dataset = Dataset.from_dict({"prompt": list(map(json.dumps, games))})
        trainer = GRPOTrainer(model, game_reward, config, train_dataset=dataset, rollout_func=rollout_func)
        trainer.train()
        trainer.save_model()


if __name__ == "__main__":
    typer.run(main)
