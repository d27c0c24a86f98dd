import zipfile

import pytest
import torch

from cordon_bridge import checkpoint
from cordon_bridge.protocol import Refusal


def test_a_checkpoint_that_was_zipped_again_is_not_mapped(tmp_path):
    torch.save({"w": torch.randn(64, 64)}, tmp_path / "plain.pt")
    with zipfile.ZipFile(tmp_path / "plain.pt") as plain, zipfile.ZipFile(tmp_path / "small.pt", "w") as small:
        for name in plain.namelist():
            small.writestr(name, plain.read(name), zipfile.ZIP_DEFLATED)
    assert checkpoint.load(tmp_path / "plain.pt")["w"].shape == (64, 64)
    with pytest.raises(Refusal, match="compressed after"):
        checkpoint.load(tmp_path / "small.pt")
