import pytest

from flymem.errors import InputError, LimitError, ModelError
from flymem.llm import load_checker


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A classifier of 32 positions that always leans the same way, with its labels in an unusual order."""
    import torch
    import transformers

    folder = tmp_path_factory.mktemp("checker")
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    labels = dict(enumerate(["NEUTRAL", "CONTRADICTION", "ENTAILMENT"]))
    config = transformers.BertConfig(max_position_embeddings=32, id2label=labels, **sizes)
    model = transformers.BertForSequenceClassification(config)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([0.1, 0.2, 0.7]).log()
    model.save_pretrained(folder)
    return folder


def test_probabilities_are_found_by_their_labels(folder):
    found = load_checker(f"hf:{folder}")("It rains", "It is wet")
    assert (found.entailment, found.contradiction) == pytest.approx((0.7, 0.2))


def test_a_pair_that_does_not_fit_is_refused_and_control_tokens_are_text(folder):
    with pytest.raises(LimitError, match="too many for the 32"):
        load_checker(f"hf:{folder}")("[SEP]" * 10, "It is wet")


def test_what_is_no_checker_is_named(folder):
    with pytest.raises(ModelError, match="no entailment model"):
        load_checker("hf:google/flan-t5-small")
    with pytest.raises(InputError, match="not max_tokens="):
        load_checker(f"hf:{folder},max_tokens=3")
    with pytest.raises(InputError, match="entailment model"):
        load_checker("openai:gpt")


@pytest.mark.parametrize("result", ["yes", 0.5, (0.1, 0.2, 0.7), (3, -2), (float("nan"), 0)])
def test_a_function_must_return_two_probabilities(result):
    with pytest.raises(ModelError, match="two probabilities"):
        load_checker(lambda premise, claim: result)("It rains", "It is wet")
