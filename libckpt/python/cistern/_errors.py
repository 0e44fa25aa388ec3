"""The package's exception."""


class CheckpointError(OSError):
    """A call failed. `errno` tells the kind of failure, as libckpt's codes do."""

    __module__ = "cistern"
