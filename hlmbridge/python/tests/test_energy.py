"""The Energy workbench's measurements, on the installed qriton-hlm."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
import qriton_hlm
import torch

from cordon_bridge import energy, energy_dynamics
from cordon_bridge.energy_text import Suite
from cordon_bridge.energy_weights import Weights
from cordon_bridge.protocol import Refusal

CODE = Path(__file__).resolve().parents[1] / "examples/energy/code"  # where hlmtest.Pytest puts them
sys.path.insert(0, str(CODE))
import make_toy  # noqa: E402

sys.path.remove(str(CODE))

torch.set_num_threads(1)  # more only slow such small matrices

KEY = "blocks.1.hopfield.W"
CASES = [{"name": "a", "text": "thank you"}, {"name": "b", "text": "it rained all week"}]
Checkpoint = dict[str, Any]


class Lab:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.baseline, self.candidate = str(folder / "baseline.pt"), str(folder / "candidate.pt")

    def request(self, script: str, suite: dict[str, Any] | None = None) -> dict[str, Any]:
        operation, layer, seed, amount = script.split()
        edit = {"operation": operation, "layer": int(layer), "seed": int(seed), "amount": float(amount)}
        return {"baseline": self.baseline, "candidate": self.candidate, "edit": edit, "suite": suite}

    def preview(self, top: object, script: str = "inject 1 42 0.01", suite: dict[str, Any] | None = None) -> Any:
        torch.save(top, self.baseline)
        return json.loads(json.dumps(energy.preview(self.request(script, suite)), allow_nan=False))

    def compare(self, before: Checkpoint, after: Checkpoint) -> Any:
        torch.save(before, self.baseline)
        torch.save(after, self.candidate)
        return json.loads(json.dumps(energy.evaluate(self.request("inject 1 42 0.01")), allow_nan=False))

    def written(self) -> Any:
        return torch.load(self.candidate, weights_only=True)

    def suite(
        self, cases: list[dict[str, str]] = CASES, vocabulary: int = 32, patch: tuple[str, str] = ("", "")
    ) -> Any:
        code = self.folder / "code"
        code.mkdir()
        assert any(patch[0] in file.read_text() for file in CODE.glob("*.py"))
        for file in CODE.glob("*.py"):
            (code / file.name).write_text(file.read_text().replace(*patch))
        (self.folder / "tokenizer.json").write_text(make_toy.tokenizer(vocabulary))
        return {"model_code": str(code), "tokenizer": str(self.folder / "tokenizer.json"), "cases": cases}


@pytest.fixture
def lab(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Lab]:
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("hlm3_model", "model", "data_utils"):
        sys.modules.pop(name, None)
    yield Lab(tmp_path)


def changed(change: Callable[[Checkpoint], object], dtype: str = "float32") -> Checkpoint:
    top: Checkpoint = make_toy.checkpoint(dtype=dtype)
    change(top)
    return top


def with_state(entries: dict[str, object]) -> Checkpoint:
    return changed(lambda top: top["model_state"].update(entries))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("script", "signed"),
    [
        ("inject 1 42 0.05", 0.05),
        ("remove 1 42 0.05", -0.05),
        ("strengthen 1 7 1.1", 0.011),
        ("weaken 1 7 0.9", -0.009),
    ],
)
def test_an_edit_adds_one_basins_outer_product(lab: Lab, dtype: str, script: str, signed: float) -> None:
    top = make_toy.checkpoint(dtype=dtype)
    result = lab.preview(top, script)
    state, written = top["model_state"], lab.written()
    before, after = state[KEY].double(), written["model_state"][KEY]
    assert after.dtype == getattr(torch, dtype)
    assert result["after"]["dtype"] == dtype
    assert result["package"]["version"] == qriton_hlm.__version__

    share = (after.double() - before) / before.norm()
    assert result["relative_change"] == pytest.approx(share.norm().item(), rel=1e-9)
    left, values, _ = torch.linalg.svd(share)
    assert values[0] == pytest.approx(abs(signed), rel=0.15 if dtype == "bfloat16" else 0.02)
    assert values[1] < 0.2 * values[0]
    assert share.trace() * signed > 0
    # The direction is a basin of the baseline, which it would not be in the newer package's default mode.
    basins = energy_dynamics.settle(state[KEY], 5).states.double()
    assert torch.cosine_similarity(basins, left[:, 0][None]).abs().max() > 0.98

    assert all(value.equal(written["model_state"][key]) for key, value in state.items() if key != KEY)
    assert (written["config"], written["step"]) == (top["config"], 0)
    assert (result["others_changed"], result["other_entries"], result["non_finite"]) == ([], len(state) + 1, 0)
    assert len(result["cosines"]) == 32


@pytest.mark.parametrize("place", ["model_state", "model", "top"])
@pytest.mark.parametrize("stack", ["blocks", "layers"])
def test_layouts(lab: Lab, place: str, stack: str) -> None:
    state = {k.replace("blocks", stack): v for k, v in make_toy.checkpoint()["model_state"].items()}
    del state[f"{stack}.0.hopfield.log_beta"]
    state[f"{stack}.1.hopfield.log_beta"] = torch.tensor([1.0, 2.0])
    result = lab.preview(state if place == "top" else {"model": "its name", place: state})
    key = f"{stack}.1.hopfield.W"
    assert not state[key].equal((lab.written() if place == "top" else lab.written()[place])[key])
    assert (result["after"]["key"], result["others_changed"]) == (key, [])
    found = energy.inspect({"checkpoint": lab.baseline})
    assert found["state"] == place
    assert [(layer["beta"], layer["beta_learned"]) for layer in found["layers"]] == [(7, False), (math.exp(1.5), True)]
    assert all(layer["basins"] >= 3 for layer in found["layers"])


@pytest.mark.parametrize("wrapper", ["module.", "module._orig_mod."])
def test_a_wrapped_models_names_are_kept(lab: Lab, wrapper: str) -> None:
    top, suite = make_toy.checkpoint(), lab.suite()
    plain = lab.preview(top, suite=suite)
    top["model_state"] = {wrapper + key: value for key, value in top["model_state"].items()}
    wrapped = lab.preview(top, suite=suite)
    assert wrapped["after"] == plain["after"] | {"key": wrapper + KEY}
    assert wrapped["cases"] == plain["cases"]
    assert list(lab.written()["model_state"]) == list(top["model_state"])


def test_model_state_comes_before_model(lab: Lab) -> None:
    top = changed(lambda top: top.update(model=top["model_state"]), "bfloat16")
    assert lab.preview(top)["others_changed"] == []
    assert lab.written()["model"][KEY].equal(top["model"][KEY])
    assert not lab.written()["model_state"][KEY].equal(top["model"][KEY])


def test_an_edit_is_repeatable(lab: Lab) -> None:
    top, seen = make_toy.checkpoint(), set()
    for seed in range(3):
        torch.manual_seed(seed)
        lab.preview(top, "weaken 1 3 0.95")
        seen.add(Path(lab.candidate).read_bytes())
    assert len(seen) == 1


def test_the_dynamics_are_the_packages() -> None:
    weights = make_toy.checkpoint()["model_state"][KEY] + 0.02 * torch.randn(64, 64)
    ours = energy_dynamics.settle(weights, 5)
    torch.manual_seed(1729)
    basins, _, paths = qriton_hlm.find_basins(weights, 64, num_inits=32, beta=5)
    assert ours.steps == [len(path) - 1 for path in paths]
    torch.testing.assert_close(ours.states, torch.stack([path[-2] for path in paths]), atol=1e-3, rtol=0)
    assert ours.basins() == len(basins)


def test_states_that_collapse_or_never_settle_are_told_apart() -> None:
    weak = energy_dynamics.settle(torch.full((8, 8), 1e-4), 7)
    assert weak.basins() == 0
    assert weak.states.norm(dim=1).max() < 1e-6
    circling = energy_dynamics.settle(torch.tensor([[1.0, -3.0], [3.0, 1.0]]), 7)
    assert circling.stopped.count(False) > 16
    assert max(circling.steps) == 100


def test_a_tiny_edit_rounds_away_in_16_bits(lab: Lab) -> None:
    def planted(dtype: torch.dtype) -> Checkpoint:
        return {KEY: make_toy.checkpoint()["model_state"][KEY].to(dtype)}

    assert lab.preview(planted(torch.bfloat16), "inject 1 42 0.00001")["relative_change"] == 0
    assert lab.preview(planted(torch.float32), "inject 1 42 0.00001")["relative_change"] == pytest.approx(
        1e-5, rel=0.01
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_greatest_strength_stays_within_the_limit(lab: Lab, dtype: str) -> None:
    for seed in range(4):
        assert 0.098 < lab.preview(make_toy.checkpoint(dtype=dtype), f"inject 1 {seed} 0.1")["relative_change"] <= 0.1


def test_an_overflow_is_measured(lab: Lab) -> None:
    weights = make_toy.checkpoint()["model_state"][KEY]
    result = lab.preview({KEY: (weights / weights.max() * 65000).half()}, "inject 1 42 0.1")
    assert result["non_finite"] > 0
    assert result["relative_change"] is None


def test_what_is_measured_is_the_file(lab: Lab, monkeypatch: pytest.MonkeyPatch) -> None:
    save_with = Weights.save_with
    monkeypatch.setattr(Weights, "save_with", lambda self, key, weights, path: save_with(self, key, -weights, path))
    result = lab.preview(make_toy.checkpoint())
    assert result["relative_change"] > 1.9
    assert min(result["cosines"]) < 0.85


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda top: top["model_state"]["norm.bias"][5:6].add_(1e-30), "model_state['norm.bias']"),
        (lambda top: top["model_state"].update({"norm.bias": torch.zeros(8, 8)}), "model_state['norm.bias']"),
        (lambda top: top["model_state"].update({"norm.bias": torch.zeros(64).int()}), "model_state['norm.bias']"),
        (lambda top: top["model_state"].pop("norm.bias"), "model_state['norm.bias']"),
        (lambda top: top["config"].update(numLayers=3), "'config'"),
        (lambda top: top.update(step=0.0), "'step'"),
        (lambda top: top.update(extra=None), "'extra'"),
    ],
)
def test_any_other_change_is_named(lab: Lab, change: Callable[[Checkpoint], object], name: str) -> None:
    assert lab.compare(make_toy.checkpoint(), changed(change))["others_changed"] == [name]


def test_a_training_runs_entries_survive(lab: Lab) -> None:
    top = make_toy.checkpoint()
    flat = torch.cat([top["model_state"][KEY].flatten(), torch.ones(7)])
    top["model_state"] |= {
        KEY: torch.nn.Parameter(flat[:-7].view(64, 64).T),
        "beside": flat[-7:],
        "none": torch.ones(0),
        "mask": torch.full((4, 4), -math.inf).triu(1),
    }
    shared: list[Any] = [1]
    for _ in range(60):
        shared = [shared, shared]
    top |= {
        "best": math.inf,
        "last": math.nan,
        "shared": shared,
        "optimizer": {"state": {0: {"step": torch.tensor(3)}}},
    }
    assert lab.preview(top)["others_changed"] == []
    assert len(energy.inspect({"checkpoint": lab.baseline})["layers"]) == 2
    state = lab.written()["model_state"]
    assert isinstance(state[KEY], torch.nn.Parameter)
    assert state["head.weight"].data_ptr() == state["embedding.weight"].data_ptr()


def test_a_full_disk_is_named(lab: Lab) -> None:
    lab.candidate = "/dev/full"
    with pytest.raises(Refusal, match="has room for two copies"):
        lab.preview(make_toy.checkpoint())


def looped() -> Checkpoint:
    loop: list[Any] = []
    loop.append(loop)
    return changed(lambda top: top.update(loop=loop))


@pytest.mark.parametrize(
    ("top", "phrase"),
    [
        ({"model": {"w": torch.ones(2)}}, "no blocks.N.hopfield.W"),
        ({"blocks.0.hopfield.W": torch.eye(2)}, "no Hopfield layer 1; its layers are 0"),
        (with_state({KEY: torch.ones(2, 3)}), "not a square matrix"),
        (with_state({KEY: "text"}), "not a square matrix"),
        (with_state({KEY: torch.eye(4).double()}), "is float64"),
        (with_state({KEY: torch.zeros(4, 4)}), "all zeros"),
        (with_state({"layers.1.hopfield.W": torch.eye(4)}), "are layer 1"),
        (with_state({"blocks.1.hopfield.log_beta": torch.tensor(1000.0)}), "a beta of inf"),
        (with_state({"blocks.1.hopfield.log_beta": torch.tensor(math.nan)}), "finite"),
        (with_state({"norm.bias": torch.tensor([math.inf])}), "finite"),
        (with_state({"norm.bias": torch.tensor([0, -math.inf])}), "finite"),
        (with_state({"head.weight": torch.tensor([[0, -1], [0, -math.inf]])}), "finite"),
        (with_state({"blocks.0.hopfield.W": torch.full((4, 4), -math.inf).triu(1)}), "finite"),
        (
            changed(lambda top: top["model_state"].update(tied=top["model_state"][KEY][3])),
            "shares its weights with tied",
        ),
        (changed(lambda top: top["config"].update(polyDegree=5)), "only degree 3"),
        (looped(), "contain themselves"),
    ],
)
def test_refused_checkpoints(lab: Lab, top: object, phrase: str) -> None:
    with pytest.raises(Refusal, match=phrase):
        lab.preview(top)


def test_the_packages_own_refusal_is_not_overridden(lab: Lab) -> None:
    # Twenty faint patterns: a tenth of the norm, put on one of them, swallows others.
    torch.manual_seed(0)
    signs = torch.randn(20, 128).sign()
    top = {KEY: signs.T @ signs / 128}
    if hasattr(qriton_hlm, "certify_compact_edit"):
        with pytest.raises(Refusal, match="qriton-hlm refused the edit"):
            lab.preview(top, "inject 1 42 0.1")
    else:
        assert min(lab.preview(top, "inject 1 42 0.1")["cosines"]) < 0.85


def test_a_layer_that_never_settles_takes_a_small_edit(lab: Lab) -> None:
    result = lab.preview({KEY: torch.tensor([[1.0, -3.0], [3.0, 1.0]])}, "inject 1 42 0.00001")
    assert result["relative_change"] > 0
    assert min(result["cosines"]) > 0.85


KEEPS_ITS_OWN_REFERENCE = """
        kept = type("Kept", (), {"W": self.W, "log_beta": self.log_beta})
        self.forward = lambda x: Hopfield.forward(kept, x)
"""
KEEPS_A_VIEW = """
        kept = [self.W.data.T]
        self.kept, self.forward = kept, lambda x: Hopfield.forward(self, x) + x @ (kept[0] - self.W.T)
"""
KEEPS_ITS_DEVICE = """
        self.device = self.W.device
        self.forward = lambda x: Hopfield.forward(self, x) + (self.device != x.device) * x.square()
"""


def plainly(top: Checkpoint, text: str) -> tuple[float, torch.Tensor]:
    """The loss and last logits of a model that is built and loaded in the ordinary way."""
    model = make_toy.HLM3(top["config"]).eval()
    model.load_state_dict(top["model_state"])
    ids = torch.tensor([make_toy.CHARACTERS.index(character) for character in text])
    logits = model(ids[None])["logits"][0].detach()
    return -logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].mean().item(), logits[-1]


@pytest.mark.parametrize(
    ("dtype", "patch"),
    [
        ("float32", ("", "")),
        ("float16", ("", "")),
        ("bfloat16", ("", "")),
        ("float32", ("nn.init.normal_(self.W, std=0.02)", "self.scale = self.W.sum().item()")),
        ("float32", ("torch.ones(context, context)", "self.norm.weight.new_ones(context, context)")),
        ("float32", ("nn.init.normal_(self.W, std=0.02)", KEEPS_ITS_OWN_REFERENCE)),
        ("bfloat16", ("nn.init.normal_(self.W, std=0.02)", KEEPS_ITS_OWN_REFERENCE)),
        ("float32", ("nn.init.normal_(self.W, std=0.02)", KEEPS_A_VIEW)),
        ("float32", ("nn.init.normal_(self.W, std=0.02)", KEEPS_ITS_DEVICE)),
        ("bfloat16", ("self.embedding(ids)", "self.embedding(ids).to(next(self.parameters()).dtype)")),
        ("float32", ("self.vocab_size = len(tokens)", "self.vocab = tokens")),
        ("float32", ("self.vocab_size = len(tokens)", "self.get_vocab_size = lambda: len(tokens)")),
        ("float32", ("self.vocab_size = len(tokens)", "Tokenizer.__len__ = lambda _: len(tokens)")),
    ],
)
def test_a_suite_measures_what_an_ordinary_loader_would(lab: Lab, dtype: str, patch: tuple[str, str]) -> None:
    top, suite = make_toy.checkpoint(dtype=dtype), lab.suite(patch=patch)
    result = lab.preview(top, "remove 1 42 0.05", suite)
    for case, got in zip(CASES, result["cases"], strict=True):
        (loss, logits), (new_loss, new_logits) = plainly(top, case["text"]), plainly(lab.written(), case["text"])
        assert got == pytest.approx(
            {
                "tokens": len(case["text"]),
                "loss_before": loss,
                "loss_after": new_loss,
                "next_token_before": int(logits.argmax()),
                "next_token_after": int(new_logits.argmax()),
                "max_logit_change": (new_logits - logits).abs().max().item(),
            },
            abs=1e-5,
        )
        assert got["max_logit_change"] > 1e-4
    assert vars(lab.written()["model_state"]) == vars(top["model_state"])
    assert energy.evaluate(lab.request("remove 1 42 0.05", suite))["cases"] == result["cases"]


def test_the_model_uses_the_mapped_weights_in_place(lab: Lab) -> None:
    torch.save(make_toy.checkpoint(), lab.baseline)
    weights = Weights(lab.baseline)
    model = Suite(lab.suite(), weights.config).in_place(weights)
    assert all(value.data_ptr() == weights.state[key].data_ptr() for key, value in model.state_dict().items())


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_ordinary_code_gets_no_second_set_of_weights(lab: Lab, dtype: str) -> None:
    only_hollow = ("nn.init.normal_(self.W, std=0.02)", "assert self.W.is_meta")
    assert lab.preview(make_toy.checkpoint(dtype=dtype), suite=lab.suite(patch=only_hollow))["cases"]


def test_code_that_constrains_the_edited_layer_in_place_does_so_in_16_bits(lab: Lab) -> None:
    suite = lab.suite(patch=("        weights, beta =", "        self.W.data.zero_()\n        weights, beta ="))
    result = lab.preview(make_toy.checkpoint(dtype="bfloat16"), suite=suite)
    assert result["relative_change"] == pytest.approx(0.01, rel=0.1)
    assert [case["max_logit_change"] for case in result["cases"]] == [0, 0]


def test_a_scalar_fits_one_element_and_stays_a_scalar(lab: Lab) -> None:
    top = with_state({"blocks.0.hopfield.log_beta": torch.tensor(math.log(5))})
    result = lab.preview(top["model_state"] | {"config": top["config"], "step": 3}, suite=lab.suite())
    assert result["cases"][0]["loss_before"] == pytest.approx(plainly(make_toy.checkpoint(), "thank you")[0])
    assert lab.written()["blocks.0.hopfield.log_beta"].shape == ()


def test_a_case_has_at_most_256_tokens(lab: Lab) -> None:
    top, suite = changed(lambda top: top["config"].update(maxSeqLen=512)), lab.suite([{"name": "a", "text": "a" * 256}])
    assert lab.preview(top, suite=suite)["cases"][0]["tokens"] == 256
    with pytest.raises(Refusal, match="257 tokens"):
        lab.preview(top, suite=suite | {"cases": [{"name": "a", "text": "a" * 257}]})


@pytest.mark.parametrize(
    ("top", "options", "phrase"),
    [
        (changed(lambda top: top.pop("config")), {}, "a whole language model"),
        (changed(lambda top: top["model_state"].pop("norm.bias")), {}, "Missing key.*norm.bias"),
        (with_state({"extra": torch.ones(1)}), {}, "Unexpected key.*extra"),
        (with_state({"blocks.0.hopfield.log_beta": torch.ones(1, 1)}), {}, "size mismatch"),
        (with_state({"head.weight": torch.ones(32, 64)}), {}, "ties head.weight to embedding.weight"),
        (make_toy.checkpoint(), {"vocabulary": 33}, "the tokenizer has 33 tokens"),
        (make_toy.checkpoint(), {"patch": ("get(character, 0)", "get(character, 0) + 30")}, "has tokens from"),
        (make_toy.checkpoint(), {"patch": ("self.head(self.norm(x))", "x")}, "logits of shape"),
        (make_toy.checkpoint(), {"patch": ("import json", "import absent")}, "absent.*add it to the image"),
        (make_toy.checkpoint(), {"patch": ("self.vocab_size", "self.size")}, "give its class a vocab_size"),
        (make_toy.checkpoint(), {"cases": [{"name": "long", "text": "a" * 129}]}, "'long' encodes to 129 tokens"),
        (make_toy.checkpoint(), {"cases": [{"name": "short", "text": "a"}]}, "2 to 128"),
    ],
)
def test_refused_suites(lab: Lab, top: Checkpoint, options: dict[str, Any], phrase: str) -> None:
    with pytest.raises(Refusal, match=phrase):
        lab.preview(top, suite=lab.suite(**options))
