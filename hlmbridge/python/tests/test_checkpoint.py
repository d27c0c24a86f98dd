import zipfile

import pytest
import torch

from cordon_bridge import checkpoint, doctor
from cordon_bridge.protocol import Refusal


def test_a_checkpoint_that_was_zipped_again_is_not_mapped(tmp_path):
    torch.save({"w": torch.randn(64, 64)}, tmp_path / "plain.pt")
    with zipfile.ZipFile(tmp_path / "plain.pt") as plain, zipfile.ZipFile(tmp_path / "small.pt", "w") as small:
        for name in plain.namelist():
            small.writestr(name, plain.read(name), zipfile.ZIP_DEFLATED)
    assert checkpoint.load(tmp_path / "plain.pt")["w"].shape == (64, 64)
    with pytest.raises(Refusal, match="compressed after"):
        checkpoint.load(tmp_path / "small.pt")


def test_the_version_of_pytorch_is_a_plain_value(tmp_path):
    torch.save({"torch": torch.__version__}, tmp_path / "plain.pt")
    assert checkpoint.load(tmp_path / "plain.pt") == {"torch": torch.__version__}


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.complex64])
def test_a_nan_is_found_in_any_dtype(dtype):
    assert checkpoint.is_finite(torch.tensor([1.0, 2.0]).to(dtype))
    assert not checkpoint.is_finite(torch.tensor([1.0, torch.nan]).to(dtype))


def test_torchscript_is_not_called_damaged(tmp_path):
    torch.save({}, tmp_path / "script.pt")
    with zipfile.ZipFile(tmp_path / "script.pt", "a") as archive:
        archive.writestr("script/constants.pkl", b"")  # by which PyTorch tells one
    with pytest.raises(Refusal, match="TorchScript program, which can run code"):
        checkpoint.load(tmp_path / "script.pt")


def test_doctor_and_loader_agree_on_an_old_pytorch(monkeypatch, tmp_path):
    assert doctor.examine({"modules": ["torch"]}) == {"problems": {}}
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.5.1"))
    assert "2.6 or later" in doctor.examine({"modules": ["torch"]})["problems"]["torch"]
    with pytest.raises(Refusal, match=r"2\.6 or later"):
        checkpoint.load(tmp_path / "any.pt")
