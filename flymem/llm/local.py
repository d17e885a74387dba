"""A Hugging Face model run in this process, decoding greedily."""

import json
import threading
from typing import Any

from flymem.errors import InputError, LimitError, ModelError
from flymem.llm.model import LanguageModel, out_of_tokens, without_reasoning
from flymem.llm.spec import Spec
from flymem.llm.weights import load_weights, without_control_tokens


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
        context = spec.integer("context")
        self._tokenizer, self._model, self.dtype, self.revision = load_weights(spec, _generating_class)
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
        prompt = without_control_tokens(prompt, self._tokenizer)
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


def _generating_class(config: Any) -> str:
    return "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
