"""The exchange with Go: one request on stdin, and lines of JSON on stdout.

Any number of lines hold `progress`. The last holds `result` or `error`.
This module loads on any Python 3, so that an old one can be told apart from a fault.
"""

import errno
import importlib
import json
import os
import platform
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn, TextIO

VERSION = 1
OLDEST_PYTHON = (3, 10)

# Where the sandbox shows an operation's inputs, and its one writable folder.
INPUTS = Path("/run/cordon/in")
OUTPUT = Path("/run/cordon/out")

_replies: "TextIO | None" = None


class Refusal(Exception):
    """Input that cannot be used. The message says why, and what to do."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def progress(text: str) -> None:
    """Tells the user what is being done. The text holds nothing of the request's."""
    _send(progress=text)


def _send(**message: Any) -> None:
    if _replies is not None:
        print(json.dumps({"version": VERSION, **message}, allow_nan=False), file=_replies, flush=True)


def _run(operation: str) -> Any:
    if sys.version_info < OLDEST_PYTHON:
        raise Refusal("missing_package", "Python {}.{} or later".format(*OLDEST_PYTHON))
    module, function = operation.split(".")
    run = getattr(importlib.import_module(f"{__package__}.{module}"), function)  # Go may still be preparing the inputs
    envelope = json.load(sys.stdin.buffer)
    if envelope["version"] != VERSION:
        raise Refusal("protocol", f"the request is of protocol {envelope['version']}, not {VERSION}")
    return run(envelope["request"])


def out_of_memory(error: BaseException) -> bool:
    """Says whether an allocation failed, which PyTorch reports only in words."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and "allocate memory" in str(error))
    )


def _describe(error: Exception) -> "dict[str, str]":
    if isinstance(error, Refusal):
        return {"code": error.code, "message": str(error)}
    if isinstance(error, ModuleNotFoundError) and error.name:
        return {"code": "missing_package", "message": "the package " + error.name.split(".")[0]}
    if out_of_memory(error):
        return {"code": "out_of_memory", "message": str(error)}
    return {"code": "fault", "message": traceback.format_exc(limit=-3).rstrip()}


def _packages() -> "dict[str, str]":
    names = ("torch", "transformers", "tokenizers", "safetensors", "numpy", "qriton_hlm")
    return {name: str(getattr(sys.modules[name], "__version__", "")) for name in names if name in sys.modules}


def serve(operation: str) -> NoReturn:
    """Answers the request, and ends the process."""
    global _replies
    # Whatever a library prints goes to stderr, and so cannot garble a reply.
    _replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    status = 0
    try:
        _send(result=_run(operation), python=platform.python_version(), packages=_packages())
    except Exception as error:  # noqa: BLE001 - Go is told of every one
        _send(error=_describe(error))
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # taking PyTorch apart costs a noticeable part of an operation
