"""A Hugging Face model run in this process, decoding greedily."""

import json
import threading
from functools import partial
from pathlib import Path
from typing import Any

from flymem.errors import InputError, LimitError, ModelError
from flymem.extras import require
from flymem.files import checked_path
from flymem.hub import load_cached_first
from flymem.llm.model import LanguageModel, out_of_tokens, without_reasoning
from flymem.llm.spec import Spec

DTYPES = ("float32", "bfloat16", "float16", "auto")


def local_model(spec: Spec, max_tokens: int) -> LanguageModel:
    local = LocalModel(spec, spec.integer("max_tokens") or max_tokens)
    identity = json.dumps(
        ["hf", spec.model, local.revision, local.dtype, local.max_tokens, local.reply_start]
    )
    return LanguageModel(spec.model, identity, local.complete, serial=True)


class LocalModel:
    def __init__(self, spec: Spec, max_tokens: int) -> None:
        self._name = spec.model
        self.max_tokens = max_tokens
        self.reply_start = spec.options.get("reply_start", "")
        torch = require("torch", "local-llm")
        device = spec.options.get("device", "cuda" if torch.cuda.is_available() else "cpu")
        # Half precision is many times slower on processors that lack instructions for it.
        self.dtype = spec.options.get("dtype", "float32" if device == "cpu" else "auto")
        if self.dtype not in DTYPES:
            raise InputError(f"the model option dtype must be one of {', '.join(DTYPES)}")
        context = spec.integer("context")
        source = checked_path(spec.model)
        load = partial(_load, require("transformers", "local-llm"), source, self.dtype)
        try:
            self._tokenizer, model = load_cached_first(load, source, "tokenizer.json")
            self._model = model.to(device).eval()
            self.revision = _revision(source)
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise ModelError(f"{spec.model} could not be loaded: {error}") from error
        self._window = self._context_window(context)
        self._lock = threading.Lock()

    def complete(self, prompt: str) -> str:
        with self._lock:
            inputs = self._encode(prompt).to(self._model.device)
            length = inputs["input_ids"].shape[1]
            self._check_fits(length)
            try:
                tokens = self._generate(inputs)
            except (RuntimeError, ValueError, IndexError) as error:
                raise ModelError(f"{self._name} failed: {error}") from error
            reply = tokens if self._model.config.is_encoder_decoder else tokens[length:]
            text = str(self._tokenizer.decode(reply, skip_special_tokens=True))
            # The templates of some reasoning models open the block themselves.
            opened = self._tokenizer.decode(inputs["input_ids"][0, -8:]).rstrip().endswith("<think>")
            if len(reply) >= self.max_tokens and not without_reasoning(f"<think>{text}" if opened else text):
                raise out_of_tokens(self._name, self.max_tokens)
            return text

    def _encode(self, prompt: str) -> Any:
        prompt = self._without_control_tokens(prompt)
        if not self._tokenizer.chat_template:
            text = f"{prompt} {self.reply_start}" if self.reply_start else prompt
            return self._tokenizer(text, return_tensors="pt", verbose=False)
        chat = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            enable_thinking=False,
            tokenize=False,
        )
        return self._tokenizer(
            chat + self.reply_start, add_special_tokens=False, return_tensors="pt", verbose=False
        )

    def _without_control_tokens(self, prompt: str) -> str:
        """Break up text such as "<|im_end|>", with which a memory could end the user's turn."""
        for token in self._tokenizer.added_tokens_decoder.values():
            if token.special and token.content in prompt:
                prompt = prompt.replace(token.content, f"{token.content[0]} {token.content[1:]}")
        return prompt

    def _generate(self, inputs: Any) -> Any:
        padding = self._tokenizer.pad_token_id
        return self._model.generate(
            input_ids=inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            max_new_tokens=self.max_tokens,
            do_sample=False,
            num_beams=1,
            pad_token_id=self._tokenizer.eos_token_id if padding is None else padding,
        )[0]

    def _context_window(self, asked: int | None) -> int:
        """Models with relative positions, such as T5, have a training length but no hard limit."""
        positions = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if asked and positions and asked > positions:
            raise InputError(f"context={asked} is more than the {positions} positions of {self._name}")
        return int(asked or positions or self._tokenizer.model_max_length)

    def _check_fits(self, length: int) -> None:
        reserved = 0 if self._model.config.is_encoder_decoder else self.max_tokens
        if length + reserved > self._window:
            reply = f", with {reserved} for the reply," if reserved else ""
            raise LimitError(
                f"a prompt of {length} tokens{reply} is too long for the {self._window} of {self._name}, "
                "and prompts are never cut: shorten it, or add ,context=N if the model can take more"
            )


def _load(transformers: Any, source: str, dtype: str, *, local_files_only: bool) -> tuple[Any, Any]:
    options = {"trust_remote_code": False, "local_files_only": local_files_only}
    config = transformers.AutoConfig.from_pretrained(source, **options)
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    model = getattr(transformers, kind).from_pretrained(source, dtype=dtype, **options)
    return transformers.AutoTokenizer.from_pretrained(source, **options), model


def _revision(source: str) -> str:
    """What changes when the weights do: a folder's file sizes and times, or a repository's commit."""
    if Path(source).is_dir():
        files = sorted(path for path in Path(source).resolve().iterdir() if path.is_file())
        return json.dumps([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    hub = require("huggingface_hub", "local-llm")
    return Path(hub.hf_hub_download(source, "config.json", local_files_only=True)).parent.name
