"""Model specs: `hf:NAME` or `openai:NAME[@URL]`, then any `,option=value` pairs.

No message here repeats a value from the spec, since a key may have been pasted into it by mistake.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address
from urllib.parse import urlsplit

from flymem.errors import InputError

ENDPOINT_FORMS = "openai:MODEL or openai:MODEL@URL[,key_env=VARIABLE]"
FORMS = f"hf:NAME_OR_FOLDER, {ENDPOINT_FORMS}"
OPTIONS = {
    "hf": ("max_tokens", "context", "dtype", "device", "reply_start"),
    "openai": ("key_env", "max_tokens", "temperature", "timeout", "retries"),
}


@dataclass(frozen=True)
class Spec:
    kind: str
    model: str
    url: str | None
    options: Mapping[str, str]

    def integer(self, option: str, minimum: int = 1) -> int | None:
        value = self.options.get(option)
        if value is None:
            return None
        if not re.fullmatch(r"[0-9]{1,9}", value) or int(value) < minimum:
            raise InputError(f"the model option {option} must be a whole number of at least {minimum}")
        return int(value)

    def number(self, option: str) -> float | None:
        value = self.options.get(option)
        if value is None:
            return None
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+", value):
            raise InputError(f"the model option {option} must be a number of at least 0")
        return float(value)


def parse_spec(text: str, known: Mapping[str, Sequence[str]] = OPTIONS) -> Spec:
    """`known` has the options of each kind of model."""
    kind, _, rest = text.strip().partition(":")
    target, *pairs = (part.strip() for part in rest.split(","))
    # Model names can hold "@" and ":" themselves, as in "@cf/meta/llama" and "llama3.2:3b".
    model, *url = re.split(r"@(?=https?://)", target, maxsplit=1, flags=re.IGNORECASE)
    if kind not in known or not model or "://" in model or (url and kind != "openai"):
        raise InputError(f"a model is given as {FORMS if 'hf' in known else ENDPOINT_FORMS}")
    if kind == "openai" and re.search(r".@(localhost|[\w.-]+:\d+|[\w-]+\.[\w.-]+/)", model):
        raise InputError("an endpoint's address must start with http:// or https://")
    return Spec(kind, model, checked_url(url[0]) if url else None, _options(kind, pairs, known[kind]))


def checked_url(url: str) -> str:
    """Addresses are shown in reports, so one that could carry a secret is refused."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if re.fullmatch(r"(\d+\.){3}\d+", parts.hostname or ""):
            IPv4Address(parts.hostname)
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise InputError("an endpoint's address must look like http://HOST:PORT/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(
            "an endpoint's address cannot hold a user, password or query: "
            "put the key in an environment variable and add ,key_env=VARIABLE"
        )
    return url.rstrip("/")


def _options(kind: str, pairs: list[str], known: Sequence[str]) -> dict[str, str]:
    options = {}
    for pair in pairs:
        name, _, value = (part.strip() for part in pair.partition("="))
        if name not in known or not value:
            listed = ", ".join(f"{option}=" for option in known)
            raise InputError(f"unknown or empty model option; {kind}: models take {listed}")
        options[name] = value
    return options
