"""Which API key goes to which host. A key goes only to its own service, or to a host that the user tied it to."""

import os
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from mafia_workflow.config.schema import Config, Hosted
from mafia_workflow.errors import BadInput


def key_variable(hosted: Hosted, base_url: str) -> str | None:
    """The environment variable that holds the key for this endpoint, if any key may go there."""
    if isinstance(hosted.api_key_env, str):
        return hosted.api_key_env
    url = urlsplit(base_url)
    ties = {name.strip().lower(): variable for name, variable in hosted.api_key_env.items()}
    return ties.get(url.netloc.lower()) or ties.get(url.hostname or "") or _usual_variable(base_url)


def _usual_variable(base_url: str) -> str | None:
    """OPENAI_API_KEY, for the addresses that it belongs to."""
    # The openai library pairs the key with OPENAI_BASE_URL, so a user who sets that has tied the two.
    own_addresses = ("https://api.openai.com", os.environ.get("OPENAI_BASE_URL", "").strip())
    return "OPENAI_API_KEY" if _origin(base_url) in map(_origin, own_addresses) else None


def _origin(address: str) -> str:
    """The scheme, host and port of an address."""
    return "/".join(re.split(r"[/?#]", address.lower())[:3])


def check_key_has_one_host(hosted: Hosted, players: Iterable[str]) -> None:
    """Refuse `hosted.api_key_env=VARIABLE` if there are several hosts, since it does not say whose key that is."""
    endpoints = (re.search(r"openai:.+?@https?://([^\s/?#]+)", player) for player in players)
    hosts = sorted({match[1].lower() for match in endpoints if match})
    if isinstance(hosted.api_key_env, str) and len(hosts) > 1:
        raise BadInput(
            f"hosted.api_key_env: ${hosted.api_key_env} would go to {' and '.join(hosts)}. "
            f"Say which host it is for, as in hosted.api_key_env.{hosts[0]}={hosted.api_key_env}"
        )


def keys_sent(config: Config) -> list[tuple[str, str, str]]:
    """Each key in our environment that goes somewhere only because a setting says so.

    Each is the setting, the variable and the address.
    """
    named = config.hosted.api_key_env
    if isinstance(named, str):
        sent = [("hosted.api_key_env", named, "its endpoints")] if "openai:" in config.model_dump_json() else []
    else:
        sent = [("hosted.api_key_env", variable, host) for host, variable in named.items()]
    if config.local.vllm_url:
        sent.append(("local.vllm_url", "VLLM_API_KEY", config.local.vllm_url))
    if config.cluster.tinker_url not in (None, os.environ.get("TINKER_BASE_URL")):
        sent.append(("cluster.tinker_url", "TINKER_API_KEY", str(config.cluster.tinker_url)))
    return [(setting, variable, address) for setting, variable, address in sent if os.environ.get(variable)]
