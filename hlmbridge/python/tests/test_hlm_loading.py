"""Each kind of model gives the logits that it should, and each bad one its own refusal."""

import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hlm_fixtures as fixtures
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

from cordon_bridge import hlm, protocol
from cordon_bridge.hlm_model import Model
from cordon_bridge.protocol import Refusal

Json = dict[str, Any]
PROMPTS = ([4], [9, 2, 77, 2], list(range(20, 20 + fixtures.CONTEXT)))
EDIT = {"verb": "memorize", "prompt": "w4 w8 w15", "target": " w16", "facts": [], "controls": ["w23 w42", "w7"]}
SMALL = {"vocab_size": fixtures.VOCAB, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Return where the operations look for the model."""
    monkeypatch.setattr(protocol, "INPUTS", tmp_path)
    monkeypatch.setattr(protocol, "OUTPUT", tmp_path)
    return tmp_path / "model"


def refusal(operation: Callable[[Json], Json], request: Json) -> str:
    with pytest.raises(Refusal) as raised:
        operation(request)
    return f"{raised.value.code}: {raised.value}"


def is_mapped(tensor: torch.Tensor, folder: Path) -> bool:
    spans = [
        line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if str(folder) in line
    ]
    return any(int(start, 16) <= tensor.data_ptr() < int(end, 16) for start, end in spans)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("form", ["checkpoint", "shards", "head.weight", "token_emb.weight"])
def test_hlm5_matches_its_definition(folder: Path, form: str, hybrid: bool) -> None:
    state = fixtures.weights(hybrid=hybrid)
    if form == "checkpoint":
        layout = fixtures.write_checkpoint(folder, state)
    else:  # the last two forms lack that name of the tied matrix, and have their settings at the top
        cfg = fixtures.CFG | {"memory_layer": hybrid, "memory_size": fixtures.SLOTS}
        config = {"vocab": fixtures.VOCAB, "cfg": cfg} if form == "shards" else {"vocab_size": fixtures.VOCAB} | cfg
        layout = fixtures.write_shards(folder, {name: state[name] for name in state if name != form}, config)
    model = Model(folder, **layout)
    for tokens in PROMPTS:
        expected = fixtures.expected_logits(state, tokens)
        torch.testing.assert_close(model.logits(tokens, None).double(), expected, atol=1e-4, rtol=0)
    assert all(is_mapped(weight, folder) for weight in model.trunk.module.parameters())
    assert hlm.inspect({"model": layout})["architecture"] == ("hlm5-hybrid" if hybrid else "hlm5")
    if form == "checkpoint":
        assert hlm.preview({"model": layout} | EDIT)["measured"]["edit"]["candidate"]["token_id"] == 16
    else:
        assert refusal(hlm.preview, {"model": layout} | EDIT).startswith("inference_only")


def test_hlm5_sizes_have_other_names_too(folder: Path) -> None:
    state = fixtures.weights()
    flat = state | {"pos_emb": state["pos_emb"][0]}
    sizes = list(fixtures.CFG.values())
    plain = dict(zip(("dim", "layers", "heads", "context"), sizes, strict=True)) | {"vocab": fixtures.VOCAB}
    hub = ("hidden_size", "num_hidden_layers", "num_attention_heads", "max_position_embeddings", "vocab_size")
    config = {"model": dict(zip(hub, [*sizes, fixtures.VOCAB], strict=True))}
    for name, layout in {
        "plain": fixtures.write_checkpoint(folder / "plain", flat, cfg=plain, vocab=None),
        "hub": fixtures.write_shards(folder / "hub", state, config),
    }.items():
        logits = Model(folder / name, **layout).logits([9, 2], None)
        torch.testing.assert_close(logits.double(), fixtures.expected_logits(state, [9, 2]), atol=1e-4, rtol=0)


def write_pieces(folder: Path, space: str, end: int = fixtures.VOCAB - 1) -> None:
    """Write a tokenizer whose token 16 is " P", in the form of HLM5's (Ġ) or of Llama 2's (▁)."""
    pieces = {1: space, 2: "P", 4: "a", 5: "b", 6: "c", 16: space + "P", end: "<eos>"}
    vocabulary = {pieces.get(number, f"{space}w{number}"): number for number in range(fixtures.VOCAB)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [(space, "P")]))
    if space == "Ġ":  # it has no decoder
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend(space), normalizers.Replace(" ", space)])
        tokenizer.decoder = decoders.Metaspace()
    tokenizer.save(str(folder / fixtures.TOKENIZER))


@pytest.mark.parametrize("space", ["Ġ", "▁"])
def test_a_target_has_its_leading_space(folder: Path, space: str) -> None:
    request = {"model": fixtures.write_checkpoint(folder, fixtures.weights())} | EDIT
    write_pieces(folder, space)
    request |= {"prompt": "a b", "controls": ["b c", "c"]}
    reading = hlm.preview(request | {"target": " P"})["measured"]["edit"]["candidate"]
    assert (reading["token"], reading["token_id"]) == (" P", 16)
    assert refusal(hlm.preview, request | {"target": " a"}).startswith("several_tokens")


class Planted:
    """Makes a directory when it is unpickled."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_runs_no_code(folder: Path) -> None:
    layout = fixtures.write_checkpoint(folder, fixtures.weights(), note=Planted(folder / "ran"))
    assert refusal(hlm.inspect, {"model": layout}).startswith("unsafe_pickle")
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("write", [fixtures.write_checkpoint, fixtures.write_shards])
@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"norm.bias": None}, "tensors: .*missing norm.bias"),
        ({"extra": torch.ones(2)}, "tensors: .*unexpected extra"),
        ({"norm.bias": torch.ones(3)}, r"tensors: .*wrong shape or type of norm.bias \(\[3\] in"),
        ({"norm.bias": torch.ones(fixtures.DIM, dtype=torch.int32)}, "tensors: .*wrong shape or type of norm.bias"),
        ({"head.weight": torch.ones(fixtures.VOCAB, fixtures.DIM)}, "tensors: head.weight differs"),
        # No short prompt reaches the last position.
        ({"pos_emb": torch.zeros(1, 12, 64).index_fill(1, torch.tensor(11), math.inf)}, "non_finite: .*pos_emb"),
    ],
)
def test_bad_hlm5_weights(folder: Path, write: Callable[..., Json], change: Json, expected: str) -> None:
    state = {name: tensor for name, tensor in (fixtures.weights() | change).items() if tensor is not None}
    assert re.match(expected, refusal(hlm.inspect, {"model": write(folder, state)}))


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({"cfg": None}, "is no HLM5 checkpoint"),
        ({"vocab": "96"}, "no usable vocab"),
        ({"cfg": fixtures.CFG | {"n_heads": 5}}, "cannot be right"),
        ({"cfg": fixtures.CFG | {"n_layers": 10**7}}, "cannot be right"),
        ({"cfg": fixtures.CFG | {"n_layers": 1}}, "unexpected blocks.layers.1"),
        ({"cfg": fixtures.CFG | {"rotary": True}}, "does not know: rotary"),
    ],
)
def test_bad_hlm5_settings(folder: Path, saved: Json, expected: str) -> None:
    assert expected in refusal(hlm.inspect, {"model": fixtures.write_checkpoint(folder, fixtures.weights(), **saved)})


def halve(path: Path) -> None:
    os.truncate(path, path.stat().st_size // 2)


SHARD = "model-00002-of-00002.safetensors"


@pytest.mark.parametrize(
    ("name", "damage", "expected"),
    [
        ("model.pt", halve, "truncated: "),
        (SHARD, halve, "truncated: " + SHARD),
        (SHARD, Path.unlink, f"{SHARD} is missing"),
        (SHARD, lambda path: save_file({"other": torch.ones(1)}, path), "and its index do not agree"),
        (fixtures.INDEX, lambda path: path.write_text('{"weight_map": {"a": "../b"}}'), "files beside it"),
        ("config.json", halve, "cannot be read as JSON"),
        ("tokenizer.json", halve, "tokenizer: the tokenizer cannot be read"),
        ("tokenizer.json", lambda path: fixtures.write_tokenizer(path, 97), "has 97 tokens and the model has 96"),
        ("tokenizer.json", lambda path: fixtures.write_tokenizer(path, 50), "has 50 tokens and the model has 96"),
    ],
)
def test_damaged_files(folder: Path, name: str, damage: Callable[[Path], object], expected: str) -> None:
    layout = (fixtures.write_checkpoint if name == "model.pt" else fixtures.write_shards)(folder, fixtures.weights())
    damage(folder / name)
    assert expected in refusal(hlm.inspect, {"model": layout})


def write_causal(folder: Path, kind: str, dtype: torch.dtype = torch.float32, **settings: Any) -> tuple[Any, Json]:
    """Save a random model of the transformers package, and return it with its layout."""
    torch.manual_seed(7)
    config = transformers.AutoConfig.for_model(kind, **SMALL, intermediate_size=48, pad_token_id=0, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    if (bias := model.get_output_embeddings().bias) is not None:
        bias.data.normal_()
    model.save_pretrained(folder, max_shard_size="1MB" if dtype == torch.float32 else "8KB")
    fixtures.write_tokenizer(folder / "tokenizer.json")
    weights = "model.safetensors" if dtype == torch.float32 else fixtures.INDEX
    return model, {"pickled": False, "weights": weights, "tokenizer": "tokenizer.json"}


def check_logits(folder: Path, layout: Json, reference: Any, tolerance: float) -> None:
    model = Model(folder, **layout)
    for tokens in PROMPTS:
        expected = reference(torch.tensor([tokens])).logits[0, -1].float()
        torch.testing.assert_close(model.logits(tokens, None), expected, atol=tolerance, rtol=0)
    assert all(is_mapped(weight, folder) for weight in model.trunk.module.parameters())


@pytest.mark.parametrize(
    ("kind", "dtype"), [("phi", torch.float32), ("llama", torch.bfloat16), ("llama", torch.float16)]
)
def test_a_head_with_a_bias_or_of_16_bits_is_certified_truly(folder: Path, kind: str, dtype: torch.dtype) -> None:
    reference, layout = write_causal(folder, kind, dtype)
    assert (reference.lm_head.bias is not None) == (kind == "phi")
    edit_config(folder, dtype="float32")  # which must not make a wider copy
    check_logits(folder, layout, reference, 1e-5 if dtype == torch.float32 else 3e-3)
    answer = hlm.preview({"model": layout} | EDIT)
    measured = answer["measured"]["edit"]["candidate"]
    assert (measured["token_id"], measured["margin"]) == (16, pytest.approx(answer["certificate"]["margin"], abs=1e-4))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("gemma2", {"num_key_value_heads": 2, "head_dim": 16, "final_logit_softcapping": 30.0}), ("cohere", {})],
)
def test_capped_or_scaled_logits_get_no_certificate(folder: Path, kind: str, settings: Json) -> None:
    reference, layout = write_causal(folder, kind, **settings)
    check_logits(folder, layout, reference, 1e-5)
    assert "not those of a linear head" in hlm.inspect({"model": layout})["inference_only"]
    assert refusal(hlm.preview, {"model": layout} | EDIT).startswith("inference_only")


def edit_config(folder: Path, **settings: Any) -> None:
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize(
    ("settings", "change", "expected"),
    [
        ({}, {"model.norm.weight": None}, "missing model.norm.weight"),
        ({}, {"model.extra": torch.ones(1)}, "unexpected model.extra"),
        ({}, {"model.norm.weight": torch.ones(3)}, "wrong shape or type of model.norm.weight"),
        ({}, {"model.norm.weight": torch.full((32,), math.nan)}, "non_finite: the weights"),
        ({"model_type": "own", "auto_map": {"AutoModelForCausalLM": "own.Model"}}, {}, "remote_code"),
        ({"model_type": "own"}, {}, "does not know the model_type 'own'"),
        ({"model_type": "t5"}, {}, "not a causal language model"),
        ({"model_type": "roberta", "architectures": ["RobertaForMaskedLM"]}, {}, "not a causal language model"),
        ({"hidden_size": "wide"}, {}, "refuses config.json"),
        ({"quantization_config": {"quant_method": "gptq"}}, {}, "quantized"),
    ],
)
def test_bad_causal_models(folder: Path, settings: Json, change: Json, expected: str) -> None:
    _, layout = write_causal(folder, "llama")
    edit_config(folder, **settings)
    state = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()} | change
    save_file({name: tensor for name, tensor in state.items() if tensor is not None}, folder / "model.safetensors")
    assert expected in refusal(hlm.inspect, {"model": layout})


def test_a_config_can_name_no_code_and_no_other_weights(folder: Path) -> None:
    reference, layout = write_causal(folder, "llama")
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    torch.save(Planted(folder / "ran"), folder / "adapter_model.bin")
    edit_config(
        folder,
        auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
        transformers_weights="adapter_model.bin",
        attn_implementation="own/kernel",
    )
    check_logits(folder, layout, reference, 1e-5)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"facts": ["W4  w8 w15"]}, "duplicate: "),
        ({"verb": "correct", "facts": ["w4 w8"]}, "missing: "),
        ({"verb": "forget", "facts": ["w4 w8"]}, "missing: "),
        ({"controls": ["w7", "W4 W8 W15"]}, 'controls: control 2, "W4 W8 W15", has the same tokens as the edit'),
        ({"controls": ["w7", "W7"]}, "same tokens as an earlier control"),
        ({"facts": ["W7"]}, "same tokens as a fact"),
        ({"target": "w1 w2"}, "several_tokens: "),
        ({"target": "unknown"}, 'target: the tokenizer turns the target "unknown" into " w0"'),
        ({"prompt": " "}, "has no tokens"),
        ({"prompt": "w1 " * 13}, "has 13 tokens, but the limit is 12"),
    ],
)
def test_an_address_is_its_tokens(folder: Path, change: Json, expected: str) -> None:
    layout = fixtures.write_checkpoint(folder, fixtures.weights())
    assert expected in refusal(hlm.preview, {"model": layout} | EDIT | change)
    assert not (folder.parent / "overlay.safetensors").exists()


def test_a_completion_is_greedy_and_fits_the_context(folder: Path) -> None:
    state, tokens = fixtures.weights(), [4, 8]
    request = {"model": fixtures.write_checkpoint(folder, state), "prompt": "w4 w8"}
    for _ in range(11):
        tokens.append(int(fixtures.expected_logits(state, tokens).argmax()))
    assert hlm.predict(request | {"tokens": 11})["completion"] == "".join(f" w{token}" for token in tokens[2:])
    assert "the limit is 12" in refusal(hlm.predict, request | {"tokens": 12})


def test_an_hlm5_completion_ends_with_the_text(folder: Path) -> None:
    state = fixtures.weights()
    layout = fixtures.write_checkpoint(folder, state)
    write_pieces(folder, "Ġ", end=int(fixtures.expected_logits(state, [4, 5]).argmax()))
    assert hlm.predict({"model": layout, "prompt": "ab", "tokens": 5})["completion"] == "<eos>"


def test_a_completion_ends_with_the_text(folder: Path) -> None:
    reference, layout = write_causal(folder, "llama")
    edit_config(folder, eos_token_id=[int(reference(torch.tensor([[4, 8]])).logits[0, -1].argmax())])
    assert len(hlm.predict({"model": layout, "prompt": "w4 w8", "tokens": 5})["tokens"]) == 1
