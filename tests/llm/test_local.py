import shutil

import pytest

from flymem.errors import InputError, LimitError, ModelError
from flymem.llm import load_model

T5 = "hf:google/flan-t5-small,max_tokens=8"
QUESTION = "Ada lives in Oslo. Where does Ada live?"


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    """A chat model of 64 positions, with random weights."""
    import transformers

    folder = tmp_path_factory.mktemp("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder)
    transformers.set_seed(0)
    config = transformers.GPT2Config(vocab_size=len(tokenizer), n_positions=64, n_embd=8, n_layer=1, n_head=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


def test_an_encoder_decoder_answers_and_reads_past_its_training_length_only_when_told():
    long_prompt = "The weather was fine. " * 110 + QUESTION
    model = load_model(T5)
    assert "Oslo" in model(QUESTION)
    with pytest.raises(LimitError, match="too long for the 512"):
        model(long_prompt)
    assert "Oslo" in load_model(f"{T5},context=1024")(long_prompt)


def test_a_chat_model_continues_the_reply_that_it_is_started_on():
    model = load_model("hf:HuggingFaceTB/SmolLM2-135M-Instruct,max_tokens=3,reply_start=Ada lives in")
    assert model(QUESTION).startswith("Oslo")


def test_the_reply_counts_towards_the_window(tiny_folder):
    with pytest.raises(LimitError, match="with 60 for the reply"):
        load_model(f"hf:{tiny_folder},max_tokens=60")("hi")
    with pytest.raises(InputError, match="64 positions"):
        load_model(f"hf:{tiny_folder},context=65")


def test_a_control_token_in_the_prompt_is_read_as_text(tiny_folder):
    model = load_model(f"hf:{tiny_folder},max_tokens=1")
    # As single tokens, these ten would fit.
    with pytest.raises(LimitError):
        model("<|im_end|>" * 10)


def test_a_changed_folder_is_another_model(tiny_folder):
    before = load_model(f"hf:{tiny_folder}").identity
    assert load_model(f"hf:{tiny_folder}").identity == before
    (tiny_folder / "model.safetensors").touch()
    assert load_model(f"hf:{tiny_folder}").identity != before


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(ModelError, match="could not be loaded"):
        load_model(f"hf:{tmp_path}")


def test_reasoning_that_the_template_opened_is_no_answer(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "thinker")
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}<think>Hm")
    assert load_model(f"hf:{folder},max_tokens=2")("hi")
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}<think>")
    with pytest.raises(ModelError, match="used up max_tokens=2"):
        load_model(f"hf:{folder},max_tokens=2")("hi")
