"""The package's exception."""

# The core advises in the terms of its C API.
_WORDING = {
    "call ckpt_restore first, or open with fresh=yes": "restore one first, or open with fresh=True",
    "it holds regions; use ckpt_restore": "it holds arrays; use restore() or load()",
    "have no destination; set": "have no destination; pass destination=, set",
    "cannot protect '": "cannot take '",
    ", but is protected ": ", but is given ",
}


class CheckpointError(OSError):
    """A call failed. `errno` tells the kind of failure, as libckpt's codes do."""

    __module__ = "cistern"


def from_core(code: int, message: str) -> CheckpointError:
    for theirs, ours in _WORDING.items():
        message = message.replace(theirs, ours)
    return CheckpointError(code, message)
