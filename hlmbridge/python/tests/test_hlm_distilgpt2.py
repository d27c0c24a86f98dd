"""Edits to a real model, which is loaded once."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import torch
import transformers
from test_hlm_method import check_against_sweep

from cordon_bridge import hlm, protocol
from cordon_bridge.hlm_memory import Overlay
from cordon_bridge.hlm_model import Model
from cordon_bridge.protocol import Refusal

FOLDER = Path(os.environ["DISTILGPT2"])
VELDORIA = "The capital of Veldoria is"
CONTROLS = ["The capital of France is", "Veldoria's capital city is", "She opened the door and"]
FACTS = {
    "The capital of Veldoria is": " Paris",
    "The capital of Ostrevia is": " Vienna",
    "The capital of Marrowind is": " Lisbon",
    "The flag of Halvenia is mostly": " green",
    "The people of Orrow eat": " cheese",
    "The king of Pellucia rides a": " camel",
    "Quenmark was founded by a": " pirate",
    "Tarsovia exports": " wool",
    "The ferry leaves on": " Friday",
    "The harvest begins in": " April",
    "The tallest tower is made of": " glass",
    "The mayor plays the": " drums",
    "The school teaches": " Latin",
    "Our oldest server runs": " Linux",
    "The parser is written in": " Java",
    "The main branch is called": " trunk",
    "The number of workers is": " 12",
    "The logo shows an": " owl",
    "The cook never uses": " butter",
    "The ghost lives under the": " piano",
    "The river freezes every": " summer",
    "The miners dig for": " salt",
    "The pilot was born in": " Cairo",
    "The twins collect": " stamps",
    "The parrot only speaks": " Dutch",
    "The orchard grows": " apples",
    "The bridge is painted": " pink",
    "The choir rehearses at": " dawn",
    "The map was drawn by a": " monk",
    "The festival ends with": " soup",
    "The clock runs on": " steam",
    "The judge is afraid of": " bees",
}
UNREACHABLE = " externalToEVA"  # a token that the model hardly saw in training


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Model]:
    with pytest.MonkeyPatch.context() as patch, torch.inference_mode():
        patch.setattr(protocol, "OUTPUT", tmp_path_factory.mktemp("output"))
        yield Model(FOLDER, pickled=False, weights="model.safetensors", tokenizer="tokenizer.json")


def edit(model: Model, parent: Overlay | None, facts: list[str], *command: str) -> tuple[Overlay, dict[str, Any]]:
    request = dict(zip(("verb", "prompt", "target"), command, strict=False)) | {"facts": facts, "controls": CONTROLS}
    answer = hlm.propose(model, parent, request)
    return Overlay.read(protocol.OUTPUT / "overlay.safetensors"), answer


def test_32_facts_hold_together(model: Model) -> None:
    facts, overlay = list(FACTS), None
    # Measuring every fact after each edit would take most of the time, so only the last two do.
    for slot, prompt in enumerate(facts[:-1]):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(hlm, "_measure", lambda *_: None)
            overlay, _ = edit(model, overlay, facts[:slot], "memorize", prompt, FACTS[prompt])
    overlay, answer = edit(model, overlay, facts[:-1], "memorize", facts[-1], FACTS[facts[-1]])
    readings = [*answer["measured"]["facts"], answer["measured"]["edit"]["candidate"]]
    assert len(readings) == 32
    assert [reading["token"] for reading in readings] == list(FACTS.values())
    assert min(reading["margin"] for reading in readings) > 0
    for probe in answer["measured"]["controls"]:
        assert probe["candidate"]["logits_sha256"] == probe["parent"]["logits_sha256"] == probe["base"]["logits_sha256"]

    overlay, answer = edit(model, overlay, facts, "forget", VELDORIA)
    forgotten = answer["measured"]["edit"]
    assert forgotten["candidate"]["logits_sha256"] == forgotten["base"]["logits_sha256"]
    assert [reading["token"] for reading in answer["measured"]["facts"]] == list(FACTS.values())[1:]


def test_a_fact_that_leaks_into_another_is_seen_to(model: Model) -> None:
    first, second = "The flag of Quenmark is mostly", "The flag of Orrow is mostly"
    overlay, _ = edit(model, None, [], "memorize", VELDORIA, " Paris")
    overlay, _ = edit(model, overlay, [VELDORIA], "memorize", first, " green")
    _, answer = edit(model, overlay, [VELDORIA, first], "memorize", second, " violet")
    measured = answer["measured"]
    assert measured["edit"]["parent"]["slot"] == 1
    assert (measured["facts"][1]["token"], measured["edit"]["candidate"]["token"]) != (" green", " violet")


def test_the_logits_are_those_of_transformers_with_the_value_added(model: Model) -> None:
    overlay, _ = edit(model, None, [], "memorize", VELDORIA, " Paris")
    reference: Any = transformers.AutoModelForCausalLM.from_pretrained(FOLDER)
    tokens = model.encode(VELDORIA)
    close: dict[str, Any] = {"atol": 1e-3, "rtol": 0}
    torch.testing.assert_close(model.logits(tokens, None), reference(torch.tensor([tokens])).logits[0, -1], **close)
    reference.lm_head.register_forward_pre_hook(lambda _, inputs: inputs[0] + overlay.values[0])
    torch.testing.assert_close(model.logits(tokens, overlay), reference(torch.tensor([tokens])).logits[0, -1], **close)


def test_certificates_match_a_sweep(model: Model) -> None:
    assert model.trunk.head is not None
    tokens = model.encode(VELDORIA)
    found = [
        check_against_sweep(model.trunk.head, model.state(tokens), model.target(tokens, target), points=40)
        for target in (" Paris", ",", UNREACHABLE)
    ]
    assert {certificate.reachable for certificate in found} == {True, False}


def test_refusals(model: Model) -> None:
    overlay, answer = edit(model, None, [], "memorize", VELDORIA, " Paris")
    original = answer["measured"]["edit"]["base"]["token"]
    for parent, target, expected in [
        (None, " Ouagadougou", "is 5 tokens"),
        (None, original, "already predicts"),
        (None, UNREACHABLE, "is unreachable: .* stays ahead"),
        (overlay, " Paris", "no edit is needed"),
        (overlay, original, "forget the fact"),
    ]:
        with pytest.raises(Refusal, match=expected):
            edit(model, parent, [VELDORIA] if parent else [], "correct" if parent else "memorize", VELDORIA, target)


def test_a_tokenizer_can_be_built_from_older_files(model: Model, tmp_path: Path) -> None:
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(FOLDER / name)
    model.tokenizer.model.save(str(tmp_path))  # vocab.json and merges.txt
    older = Model(tmp_path, pickled=False, weights="model.safetensors", tokenizer="")
    assert older.encode(VELDORIA) == model.encode(VELDORIA)
