"""Checkpoints at the speed of a memory copy, for NumPy here and for PyTorch in `cistern.torch`."""

from ._arrays import Block
from ._checkpoint import Checkpoint, Level
from ._core import VERSION
from ._errors import CheckpointError
from ._groups import ALONE

__all__ = ["ALONE", "Block", "Checkpoint", "CheckpointError", "Level"]
__version__: str = VERSION
