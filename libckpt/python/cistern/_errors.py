"""The package's exception."""

# The C++ code words its messages for the C API. These replacements reword them for Python.
_WORDING = {
    "call ckpt_restore first, or open with fresh=yes": "restore one first, or open with fresh=True",
    "it holds regions; use ckpt_restore": "it holds arrays; use restore() or load()",
    "have no destination; set": "have no destination; pass destination=, set",
    "cannot protect '": "cannot take '",
    ", but is protected ": ", but is given ",
}


class CheckpointError(OSError):
    """A call failed. `errno` is one of libckpt's codes, which docs/libckpt.md lists."""

    __module__ = "cistern"


def from_core(code: int, message: str) -> CheckpointError:
    for theirs, ours in _WORDING.items():
        message = message.replace(theirs, ours)
    return CheckpointError(code, message)
