"""The certificate, the dose, the calibration and the memory, each against its definition."""

import math
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from cordon_bridge.hlm_head import Certificate, Head, certify
from cordon_bridge.hlm_memory import Overlay
from cordon_bridge.protocol import Refusal


def swept_margins(head: Head, hidden: Tensor, target: int, doses: Tensor) -> Tensor:
    """Run the head at each dose, and return by how much the target wins."""
    row = head.weight[target].double()
    states = hidden.double() + doses[:, None] * row / row.norm()
    logits = torch.cat([states @ rows.double().T for rows in head.weight.split(8192)], dim=1)
    if head.bias is not None:
        logits += head.bias.double()
    own = logits[:, target].clone()
    logits[:, target] = -math.inf
    return own - logits.amax(dim=1)


def check_against_sweep(head: Head, hidden: Tensor, target: int, points: int) -> Certificate:
    """Require the target to win at just the doses that the certificate names, and best at its own."""
    certificate = certify(head, hidden, target)
    lower, upper = certificate.lower, certificate.upper
    edges = [edge * side for edge in (lower, upper) if 0 < edge < math.inf for side in (1 - 1e-6, 1 + 1e-6)]
    doses = torch.cat([torch.logspace(-3, 5, points, dtype=torch.float64), torch.tensor(edges, dtype=torch.float64)])
    claimed = (doses > lower) & (doses < upper) & certificate.reachable
    assert torch.equal(swept_margins(head, hidden, target, doses) > 0, claimed)
    if certificate.reachable:
        grid = torch.linspace(lower, min(upper, lower + max(50, 5 * lower)), 122, dtype=torch.float64)[1:-1]
        margins = swept_margins(head, hidden, target, grid)
        assert certificate.dose() == pytest.approx(float(grid[margins.argmax()]))
        assert certificate.margin(certificate.dose()) == pytest.approx(float(margins.max()))
    return certificate


def test_certificates_of_random_heads_match_a_sweep() -> None:
    torch.manual_seed(11)
    kinds = set()
    for case in range(300):
        weight = (torch.randn(40, 6) * torch.rand(40, 1).add(0.5)).to([torch.float32, torch.bfloat16][case % 2])
        head = Head(weight, torch.randn(40) if case % 3 == 0 else None)
        found = check_against_sweep(head, torch.randn(6), case % 40, points=400)
        kinds.add((found.reachable, found.blocker is not None, math.isinf(found.upper)))
    # Reachable with and without an upper limit; blocked; and an empty interval with no blocker.
    assert kinds >= {(True, False, True), (True, False, False), (False, True, False), (False, False, False)}


def test_a_twin_of_the_target_or_a_row_of_zeros_is_unreachable() -> None:
    torch.manual_seed(1)
    weight = torch.randn(9000, 64)  # more than one chunk
    weight[8999], weight[5] = weight[3], 0
    assert certify(Head(weight), torch.randn(64), 3).blocker == 8999
    assert not certify(Head(weight), torch.randn(64), 5).reachable


def test_a_16_bit_head_gives_float32_logits() -> None:
    torch.manual_seed(2)
    weight, bias, hidden = torch.randn(9000, 64).bfloat16(), torch.randn(9000).bfloat16(), torch.randn(64)
    expected = weight.float() @ hidden + bias.float()
    torch.testing.assert_close(Head(weight, bias).logits(hidden), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("count", "width"), [(3, 48), (17, 48), (17, 8)])
def test_whitening_is_the_dense_matrix(count: int, width: int) -> None:
    torch.manual_seed(count)
    states = torch.randn(count, width) + 30
    values, vectors = torch.linalg.eigh(states.double().T.cov(correction=0))
    dense = vectors @ torch.diag((values + 0.01 * values.mean()) ** -0.5) @ vectors.T
    overlay = Overlay.calibrate(states)
    for hidden in (states[0], torch.randn(width) + 30):
        expected = (hidden.double() - states.double().mean(0)) @ dense
        torch.testing.assert_close(overlay.whiten(hidden).double(), expected, atol=1e-3, rtol=1e-4)


def test_states_that_do_not_differ_cannot_calibrate() -> None:
    with pytest.raises(Refusal, match="cannot tell"):
        Overlay.calibrate(torch.ones(3, 8))


def plain(keys: Tensor, values: Tensor) -> Overlay:
    """Return an overlay whose calibration changes nothing."""
    width = keys.shape[1]
    return Overlay(torch.zeros(width), torch.zeros(1, width), torch.ones(1), torch.tensor(1.0), keys, values)


@pytest.mark.parametrize(("score", "opens"), [(0.9499, False), (0.9501, True), (1.0, True)])
def test_the_gate_and_the_mixture(score: float, opens: bool) -> None:
    overlay = plain(torch.tensor([[3.0, 0], [0, 2], [-1, 0]]), torch.tensor([[10.0, 0], [0, 9000], [7000, 0]]))
    cosine = score ** (1 / 5)
    sine = math.sqrt(1 - cosine**2)
    hidden = 4 * torch.tensor([cosine, sine])
    shares = torch.tensor([score / 0.1, sine**5 / 0.1, 0]).exp()
    assert overlay.nearest(hidden) == (pytest.approx(score, abs=1e-5), 0)
    if opens:
        torch.testing.assert_close(overlay.recall(hidden), hidden + score * shares @ overlay.values / shares.sum())
    else:
        assert torch.equal(overlay.recall(hidden), hidden)


def test_a_forgotten_slot_leaves_nothing(tmp_path: Path) -> None:
    torch.manual_seed(3)
    states, values = torch.randn(4, 16), torch.randn(3, 16)
    first = Overlay.calibrate(states).store(0, states[0], values[0])
    first.store(1, states[2], values[2]).write(tmp_path / "never")
    first.store(1, states[1], values[1]).store(2, states[2], values[2]).forget(1).write(tmp_path / "forgotten")
    assert (tmp_path / "never").read_bytes() == (tmp_path / "forgotten").read_bytes()
    first.forget(0).write(tmp_path / "empty")
    assert torch.equal(Overlay.read(tmp_path / "empty").recall(states[0]), states[0])


def test_an_overlay_is_float32_safetensors_with_a_version(tmp_path: Path) -> None:
    path = tmp_path / "overlay"
    Overlay.calibrate(torch.eye(3)).store(0, torch.ones(3), torch.ones(3, dtype=torch.float64)).write(path)
    tensors = load_file(path)
    assert {tensor.dtype for tensor in tensors.values()} == {torch.float32}
    assert all(torch.equal(tensors[name], tensor) for name, tensor in vars(Overlay.read(path)).items())
    save_file(tensors, tmp_path / "newer", metadata={"version": "2"})
    with pytest.raises(Refusal, match="upgrade Cordon"):
        Overlay.read(tmp_path / "newer")
