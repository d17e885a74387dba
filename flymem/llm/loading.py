"""From a spec or a callable to a `LanguageModel`."""

import uuid

from flymem.errors import InputError
from flymem.llm.endpoint import endpoint_model
from flymem.llm.local import local_model
from flymem.llm.model import LanguageModel, Model
from flymem.llm.spec import FORMS, parse_spec


def load_model(model: str | Model, *, local_max_tokens: int = 512) -> LanguageModel:
    """The model that a spec names. `local_max_tokens` bounds a local model's reply unless its spec does."""
    if isinstance(model, LanguageModel):
        return model
    if callable(model):
        # Nothing tells whether a bare callable is the one seen before, so its identity is never reused.
        return LanguageModel(getattr(model, "__name__", type(model).__name__), uuid.uuid4().hex, model)
    if not isinstance(model, str):
        raise InputError(f"a model is a function from text to text, or {FORMS}")
    spec = parse_spec(model)
    return local_model(spec, local_max_tokens) if spec.kind == "hf" else endpoint_model(spec)
