"""Loading a Hugging Face model and its tokenizer into this process."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from flymem.errors import InputError, ModelError
from flymem.extras import require
from flymem.files import checked_path
from flymem.hub import load_cached_first
from flymem.llm.spec import Spec

DTYPES = ("float32", "bfloat16", "float16", "auto")


class Weights(NamedTuple):
    tokenizer: Any
    model: Any
    dtype: str
    revision: str


def load_weights(spec: Spec, class_for: Callable[[Any], str]) -> Weights:
    """Load the model that `spec` names. `class_for` picks the transformers class from its configuration."""
    torch = require("torch", "local-llm")
    device = spec.options.get("device", "cuda" if torch.cuda.is_available() else "cpu")
    # Half precision is many times slower on processors that lack instructions for it.
    dtype = spec.options.get("dtype", "float32" if device == "cpu" else "auto")
    if dtype not in DTYPES:
        raise InputError(f"the model option dtype must be one of {', '.join(DTYPES)}")
    source = checked_path(spec.model)
    transformers = require("transformers", "local-llm")

    def load(*, local_files_only: bool) -> tuple[Any, Any]:
        options = {"trust_remote_code": False, "local_files_only": local_files_only}
        config = transformers.AutoConfig.from_pretrained(source, **options)
        model = getattr(transformers, class_for(config)).from_pretrained(source, dtype=dtype, **options)
        return transformers.AutoTokenizer.from_pretrained(source, **options), model

    try:
        tokenizer, model = load_cached_first(load, source, "tokenizer.json")
        return Weights(tokenizer, model.to(device).eval(), dtype, _revision(source))
    except (OSError, ValueError, RuntimeError, AssertionError) as error:
        raise ModelError(f"{spec.model} could not be loaded: {error}") from error


def without_control_tokens(text: str, tokenizer: Any) -> str:
    """Break up text such as "<|im_end|>", with which a memory could end the user's turn."""
    for token in tokenizer.added_tokens_decoder.values():
        if token.special and token.content in text:
            text = text.replace(token.content, f"{token.content[0]} {token.content[1:]}")
    return text


def _revision(source: str) -> str:
    """What changes when the weights do: a folder's file sizes and times, or a repository's commit."""
    if Path(source).is_dir():
        files = sorted(path for path in Path(source).resolve().iterdir() if path.is_file())
        return json.dumps([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    hub = require("huggingface_hub", "local-llm")
    return Path(hub.hf_hub_download(source, "config.json", local_files_only=True)).parent.name
