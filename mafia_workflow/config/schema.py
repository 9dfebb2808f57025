"""Every setting, with its type and default. docs/settings.md explains them."""

import re
import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from mafia_workflow import migrations
from mafia_workflow.errors import BadInput, nearest
from mafia_workflow.rules import Role, Rules, Side, preset
from mafia_workflow.rules.roles import SIDE_NAMES
from mafia_workflow.user_code import names_code

CONFIG_VERSION = 1

Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Text = Annotated[str, Field(min_length=1)]


def _words(value: Any) -> Any:
    words = value.split(",") if isinstance(value, str) else value
    return [str(word).strip().lower() for word in words] if isinstance(words, list) else words


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def equal_weights(value: Any) -> Any:
    """Turn a name, or a list of names, into a map of weights."""
    names = _listed(value)
    return _lower_words(dict.fromkeys(map(str, names), 1.0) if isinstance(names, list) else names)


def _lower_words(values: Any) -> Any:
    """Put a map's plain-word keys in lower case. Keys that name a model or a function keep their case."""
    if not isinstance(values, dict):
        return values
    lowered = {str(key).lower() if str(key).isidentifier() else key: value for key, value in values.items()}
    if len(lowered) < len(values):
        raise ValueError(f"has a key twice, in other letter case: {', '.join(map(str, values))}")
    return lowered


def _http_address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?]+(/[^\s?]*)?", text):
        raise ValueError("must be an address with no password or query, such as http://127.0.0.1:8000")
    return text


def _arguments(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _built_in_or_own(*built_in: str) -> AfterValidator:
    def checked(text: str) -> str:
        name = text.strip()
        if names_code(name):
            return name
        if name.lower() not in built_in:
            raise ValueError(f"{text!r} is not known. {nearest(name, built_in)} Your own is written FILE.py:FUNCTION")
        return name.lower()

    return AfterValidator(checked)


# Each of these also takes a single name.
Words = BeforeValidator(_words)
Mix = Annotated[dict[Text, NonNegative], BeforeValidator(equal_weights)]
Weights = Annotated[dict[Text, float], BeforeValidator(equal_weights), Field(min_length=1)]

DecisionKind = Literal["vote", "speech", "night", "reveal"]
EVERY_DECISION: tuple[DecisionKind, ...] = ("vote", "speech", "night")
Decisions = Annotated[tuple[DecisionKind, ...], Words, Field(min_length=1)]
DecisionsByRole = Annotated[dict[Role, Decisions], BeforeValidator(_lower_words)]
# The tags keep the error of a wrong list apart from that of a wrong map.
EitherDecisions = Annotated[
    Annotated[Decisions, Tag("list")] | Annotated[DecisionsByRole, Tag("map")],
    Discriminator(lambda value: "map" if isinstance(value, dict) else "list"),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _tidy(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and bool not in (kind, *get_args(kind)):
            raise ValueError(f"cannot be {str(value).lower()}")
        if get_origin(kind) is Literal and isinstance(value, str):
            return value.strip().lower()
        return value


class Dataset(Section):
    train: Text = "data/train.jsonl"
    eval: Text = "data/eval.jsonl"
    rules_by_row: bool = False
    shuffle: bool = True


class Style(Section):
    """Which decisions a model seat makes, how it is prompted and how it answers."""

    prompt: Literal["chat", "compact"] = "chat"
    answer: Literal["text", "choice", "reasoned"] = "text"
    language: Literal["en", "zh"] = "en"
    edition: Annotated[int, Field(ge=1, le=2)] = 2
    labels: Literal["names", "relative"] = "names"
    phrases: dict[str, str] = {}
    decisions: EitherDecisions = EVERY_DECISION
    delegate: Annotated[tuple[str, ...], Words] = ("random",)
    speech_tokens: Count | None = None

    @model_validator(mode="after")
    def _has_no_format_to_follow(self) -> Self:
        if self.speech_tokens and self.answer != "choice":
            raise ValueError("speech_tokens needs answer: choice, since such a speech has no `Answer:` line")
        return self

    def decisions_of(self, role: Role) -> tuple[DecisionKind, ...]:
        """The kinds of decision that the model makes in this role."""
        return self.decisions.get(role, EVERY_DECISION) if isinstance(self.decisions, dict) else self.decisions

    def delegates(self, role: Role) -> bool:
        """Whether some of this role's decisions are left to a script."""
        return not set(EVERY_DECISION) <= set(self.decisions_of(role))

    def __hash__(self) -> int:
        return hash((self.prompt, self.answer, self.language, self.edition, self.labels, len(self.phrases)))


class WorkflowArgs(Style):
    preset: Literal["mafia6", "werewolf7", "werewolf9", "aiwolf5", "aiwolf13", "mini"] = "mafia6"
    preset_edition: Annotated[int, Field(ge=1, le=2)] = 2
    trainable_target: str | tuple[str, ...] = "town"
    on_error: Literal["end", "forfeit"] = "end"
    prompt_file: Text | None = None

    @property
    def style(self) -> Style:
        return Style(**{name: getattr(self, name) for name in Style.model_fields})


class Sampling(Section):
    temperature: NonNegative = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    top_k: Count | None = None
    max_reply_tokens: Annotated[int, Field(ge=1, le=131_072)] = 256
    context_tokens: Count | None = None
    thinking: bool | None = None

    @property
    def sampling(self) -> "Sampling":
        return Sampling(**{name: getattr(self, name) for name in Sampling.model_fields})


class Model(Sampling):
    path: Text = "HuggingFaceTB/SmolLM2-135M-Instruct"


class AuxiliaryModel(Sampling):
    path: Text | None = None
    town: Text | None = None
    roles: Annotated[dict[Text, Text], BeforeValidator(_lower_words)] = {}

    @property
    def given_sampling(self) -> dict[str, Any]:
        """The sampling settings that were given. `Config.frozen_sampling` fills in the others."""
        return {name: getattr(self, name) for name in Sampling.model_fields if name in self.model_fields_set}

    @model_serializer(mode="wrap")
    def _without_what_is_inherited(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Save only the sampling settings that were given, so that the others still follow `model`."""
        inherited = Sampling.model_fields.keys() - self.model_fields_set
        return {name: value for name, value in dump(self).items() if name not in inherited}


class Lora(Section):
    rank: Count = 8
    alpha: Count | None = None
    top_layers: Count | None = None

    @property
    def scaled_alpha(self) -> int:
        return self.alpha or 2 * self.rank


class Algorithm(Section):
    group_size: Annotated[int, Field(ge=2)] = 8
    batch_size: Count = 8
    learning_rate: Positive = 1e-5
    total_steps: Count = 100
    save_interval_steps: Count = 50
    keep_checkpoints: Annotated[int, Field(ge=2)] | None = None
    eval_interval_steps: Count = 50
    clip_low: Annotated[float, Field(gt=0, lt=1)] = 0.2
    clip_high: Positive = 0.28
    dual_clip: Annotated[float, Field(gt=1)] = 3.0
    kl_coefficient: NonNegative = 0.0
    kl_reference: Literal["start", "base"] = "start"
    length_normalisation: bool = False
    max_grad_norm: Positive = 1.0
    updates_per_step: Count = 1
    estimator: Annotated[str, _built_in_or_own("grpo", "dr_grpo", "rloo", "reinforce", "expected")] = "grpo"
    loss: Annotated[str, _built_in_or_own("ppo", "gspo")] = "ppo"
    policy_coefficient: NonNegative = 1.0
    listening_coefficient: NonNegative = 0.0
    entropy_coefficient: NonNegative = 0.0
    entropy_on: Literal["all", "choices"] = "all"
    anneal_steps: Natural = 0
    refill_groups: Natural = 0
    shuffle_rewards: bool = False


class WarmStart(Section):
    control: Annotated[tuple[str, ...], Words] = ()
    player: Text | None = None
    data: Text | None = None
    steps: Count = 20
    learning_rate: Positive | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_the_usual_teacher(cls, given: Any) -> Any:
        names_none = isinstance(given, dict) and not given.keys() & {"control", "player", "data"}
        return given | {"control": ("coordinated", "bluff")} if names_none else given

    @model_validator(mode="after")
    def _has_one_teacher(self) -> Self:
        if sum(map(bool, (self.control, self.player, self.data))) != 1:
            raise ValueError("needs exactly one of control, player and data. Set the others to [] or null")
        return self


class Beliefs(Section):
    """How Town's model seats are asked, off the record, who is Mafia."""

    method: Literal["ballot", "alone"] = "ballot"
    when: Literal["speech", "vote"] = "speech"


class Stage(Section):
    mix: Mix
    until_win_rate: Annotated[float, Field(ge=0, le=1)]


class Opponents(Section):
    """Who plays the other side. The curriculum's stages come first, and then `mix`."""

    mix: Mix = {}
    curriculum: tuple[Annotated[Stage, BeforeValidator(_lower_words)], ...] = ()
    window_steps: Count = 5
    pool_size: Count = 4
    allow_other_rules: bool = False


class Partners(Section):
    """In each group, one draw from `mix` takes one of the trained roles. `self` leaves them all to the policy."""

    mix: Mix = {}


class Reward(Section):
    judges: Weights = {"win": 1.0}
    timeout_seconds: Positive = 120.0


class Evaluation(Section):
    games: Natural = 32
    controls: Annotated[tuple[str, ...], Words] = ("random", "babble", "skeptic")
    temperature: NonNegative | None = None
    probe_games: Natural | None = None
    league_games: Natural = 0
    opponents: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = ()
    judges: Annotated[tuple[Text, ...], BeforeValidator(_listed)] = ()


class Logging(Section):
    games_per_step: Natural | None = None
    gradient_norms: bool = False


class Local(Section):
    """Models that we run ourselves."""

    engine: Literal["auto", "transformers", "vllm"] = "auto"
    vllm_url: Annotated[str, AfterValidator(_http_address)] | None = None
    vllm_args: Annotated[tuple[str, ...], BeforeValidator(_arguments)] = ()
    gpu_memory_fraction: Annotated[float, Field(gt=0, le=1)] = 0.9
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    workers: Count | None = None
    concurrent_games: Count | None = None
    pass_tokens: Count = 2048
    share_prefixes: bool = True
    cache_mb: Count = 2048
    gradient_checkpointing: bool = False
    deterministic: bool | None = None
    overlap: bool = False

    @property
    def games_at_once(self) -> int:
        """For wherever no cache of vLLM's decides."""
        return self.concurrent_games or 64


class Hosted(Section):
    """Models behind an OpenAI-compatible endpoint."""

    concurrency: Count = 8
    timeout_seconds: Positive = 120.0
    retries: Natural = 4
    outage_seconds: NonNegative = 600.0
    extra_body: dict[str, Any] = {}
    api_key_env: Text | dict[str, str] = {}

    @property
    def key_variables(self) -> list[str]:
        """Every environment variable that `keys.key_variable` reads, for passing on to workers."""
        named = [self.api_key_env] if isinstance(self.api_key_env, str) else self.api_key_env.values()
        return [*named, "OPENAI_API_KEY", "OPENAI_BASE_URL"]


class Cluster(Section):
    """The Trinity backbone. The trainer gets the GPUs that the engines leave."""

    node_num: Count = 1
    gpu_per_node: Count = 4
    policy_engines: Count = 1
    gpus_per_policy_engine: Count = 1
    auxiliary_engines: Count = 1
    gpus_per_auxiliary_engine: Count = 1
    games_per_engine: Count = 16
    call_timeout_seconds: Positive = 600.0
    update_timeout_seconds: Count = 3600
    tinker: bool = False
    tinker_url: Text | None = None

    @property
    def is_one_gpu(self) -> bool:
        return not self.tinker and self.node_num * self.gpu_per_node == 1


class Debug(Section):
    seeds: Count = 2
    group_size: Annotated[int, Field(ge=2)] = 2


class Config(Section):
    version: Count = CONFIG_VERSION
    backbone: Literal["local", "debug", "trinity"] = "local"
    run_dir: Text = "runs/quickstart"
    seed: Natural = 0
    dataset: Dataset = Dataset()
    workflow_args: WorkflowArgs = WorkflowArgs()
    rules: dict[str, Any] = {}
    model: Model = Model()
    auxiliary_model: AuxiliaryModel = AuxiliaryModel()
    lora: Lora | None = Lora()
    algorithm: Algorithm = Algorithm()
    warm_start: WarmStart | None = None
    beliefs: Beliefs | None = None
    opponents: Opponents = Opponents()
    partners: Partners = Partners()
    reward: Reward = Reward()
    evaluation: Evaluation = Evaluation()
    monitors: Annotated[tuple[Literal["swanlab", "tensorboard", "wandb"], ...], Words] = ("swanlab",)
    logging: Logging = Logging()
    local: Local = Local()
    hosted: Hosted = Hosted()
    debug: Debug = Debug()
    cluster: Cluster = Cluster()
    trinity: dict[str, Any] = {}

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > CONFIG_VERSION:
            raise ValueError(f"format {version} is newer than this release reads. Upgrade mafia-workflow")
        return version

    @property
    def training_sampling(self) -> Sampling:
        """How the policy samples in training: from the whole distribution, whose probabilities the loss uses."""
        return self.model.sampling.model_copy(update={"top_p": None, "top_k": None})

    def frozen_sampling(self, is_same_model: bool) -> Sampling:
        """How a frozen model samples. A copy of the policy's model takes `model`'s settings where it has none."""
        usual = self.model.sampling if is_same_model else Sampling()
        own = usual.model_copy(update=self.auxiliary_model.given_sampling)
        return own.model_copy(update={"top_p": own.top_p or self.model.top_p, "top_k": own.top_k or self.model.top_k})

    @property
    def held_out_sampling(self) -> Sampling:
        """How the policy plays once it is not exploring: in held-out games, and as `run:`."""
        if self.evaluation.temperature is None:
            return self.model.sampling
        return self.model.sampling.model_copy(update={"temperature": self.evaluation.temperature})

    @property
    def warm_steps(self) -> int:
        return self.warm_start.steps if self.warm_start else 0

    @property
    def last_step(self) -> int:
        """The number of the last step. A warm start's steps come first, and `total_steps` of GRPO follow."""
        return self.warm_steps + self.algorithm.total_steps

    @cached_property
    def game_rules(self) -> Rules:
        return self.rules_with(self.workflow_args.preset, {})

    def rules_with(self, preset_name: str, changes: Mapping[str, Any]) -> Rules:
        """The preset, then the `rules` section, and then these changes."""
        given = {**migrations.earlier_rules(preset_name, self.workflow_args.preset_edition), **self.rules, **changes}
        return preset(preset_name, **{key: _unquoted(value) for key, value in given.items()})

    @cached_property
    def trainable_roles(self) -> frozenset[Role]:
        return self.trainable_roles_in(self.game_rules)

    def trainable_roles_in(self, rules: Rules) -> frozenset[Role]:
        target = self.workflow_args.trainable_target
        cast = rules.roles
        groups = {"both": cast, **{role.value: (role,) for role in cast}}
        for name, side in SIDE_NAMES.items():
            groups[name] = tuple(role for role in cast if role.side is side)
        groups[Role.WEREWOLF] = (rules.killer,)  # Without the Possessed, who is on the `mafia` side.
        names = [name.strip().lower() for name in (target.split(",") if isinstance(target, str) else target)]
        for name in names or [""]:
            if name not in groups:
                raise BadInput(
                    f"workflow_args.trainable_target: {name!r} is no side or role of this game. "
                    + nearest(name, groups)
                )
        return frozenset(role for name in names for role in groups[name])

    @property
    def trainable_sides(self) -> tuple[Side, ...]:
        return tuple(side for side in Side if any(role.side is side for role in self.trainable_roles))


def _unquoted(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():  # As a table's column of numbers is saved.
        return int(value)
    if not isinstance(value, str):
        return value
    word = value.strip().lower()
    return int(word) if word.isdecimal() and len(word) < 10 else {"true": True, "false": False}.get(word, word)
