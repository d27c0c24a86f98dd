"""Finds out whether the image's packages really load."""

import importlib
from typing import Any


def examine(request: dict[str, Any]) -> dict[str, Any]:
    """Imports each module, and gives the reason for each that fails."""
    problems = {}
    for name in request["modules"]:
        try:
            module = importlib.import_module(name)
            if name == "torch":
                from . import checkpoint  # which needs it

                module.linalg.eigh(module.eye(2) @ module.eye(2))  # its numerical libraries load at first use
                if checkpoint.too_old():
                    problems[name] = (
                        f"it is {module.__version__}, and checkpoints need {checkpoint.OLDEST_TORCH} or later"
                    )
        except Exception as error:  # noqa: BLE001 - Go is told of every one
            problems[name] = str(error)
    return {"problems": problems}
