"""Where a vLLM server answers, and the check that it answers as training needs."""

import os
import secrets
import ssl
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import httpx

from mafia_workflow.errors import BadInput, RunFailed

_CONTROL_SECONDS = 300


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a call does, and a server that is starting is polled many times."""
    return httpx.create_ssl_context(trust_env=False)


@dataclass(frozen=True)
class Address:
    url: str
    key: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def call(self, method: str, route: str, body: Any = None) -> httpx.Response:
        """Raises `httpx.TransportError` while the server is down."""
        options: dict[str, Any] = {"headers": self.headers, "timeout": _CONTROL_SECONDS, "trust_env": False}
        return httpx.request(method, self.url + route, json=body, verify=_certificates(), **options)

    def is_up(self) -> bool:
        try:
            return self.call("GET", "/health").is_success
        except httpx.TransportError:
            return False


@dataclass(frozen=True)
class Connection:
    """One model on one server. It is plain data, so that it can be sent to a worker."""

    address: Address
    # The server's name for the model with no adapter.
    model: str
    context_tokens: int
    # Where the server reads our adapters.
    adapter_folder: Path
    # The model, by our own name for it.
    path: str
    # It keeps our adapters and cached prefixes apart from those of the server's other clients.
    client_id: str = field(default_factory=lambda: secrets.token_hex(4))


def given_address(vllm_url: str) -> Address:
    return Address(vllm_url.rstrip("/").removesuffix("/v1"), os.environ.get("VLLM_API_KEY", ""))


def served_models(address: Address) -> list[dict[str, Any]]:
    """vLLM's card of each model that is no adapter."""
    try:
        response = address.call("GET", "/v1/models")
    except (httpx.TransportError, httpx.InvalidURL):
        raise RunFailed(f"local.vllm_url: nothing answers at {address.url}.") from None
    if response.status_code == httpx.codes.UNAUTHORIZED:
        raise BadInput(f"The vLLM server at {address.url} wants a valid key in $VLLM_API_KEY.")
    try:
        return [card for card in response.json()["data"] if not card.get("parent") and card["max_model_len"]]
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"local.vllm_url: what answers at {address.url} is not vLLM.") from None


def connect(address: Address, path: str, adapter_folder: Path) -> Connection | None:
    """The connection to this model, or None if the server has another. Its copy may be in another folder."""
    for card in served_models(address):
        if Path(path).name in (Path(card["id"]).name, Path(card["root"]).name):
            _check_logprobs(address, card["id"])
            return Connection(address, card["id"], card["max_model_len"], adapter_folder, path)
    return None


def _check_logprobs(address: Address, model: str) -> None:
    """Refuse a server whose log-probabilities leave out the temperature and the mask, as they do by default."""
    body = {"model": model, "prompt": [1], "max_tokens": 1, "allowed_token_ids": [1], "logprobs": 0}
    response = address.call("POST", "/v1/completions", body)
    if not response.is_success:
        raise RunFailed(f"The vLLM server at {address.url} cannot sample: {response.text[:400]!r}")
    (logprob,) = response.json()["choices"][0]["logprobs"]["token_logprobs"]
    if logprob < -1e-4:
        raise BadInput(f"Start the vLLM server at {address.url} with --logprobs-mode processed_logprobs.")
