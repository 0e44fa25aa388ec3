"""Saves 1.8 GB of arrays to the file "data", with the library that its argument names."""

import importlib
import sys

import numpy

ARRAYS, ELEMENTS = 150, 3_000_001
library = importlib.import_module(sys.argv[1])
array = numpy.arange(ELEMENTS + ARRAYS, dtype="float32")
parts = {f"part{index}": array[index : index + ELEMENTS] for index in range(ARRAYS)}
if sys.argv[1] == "h5py":
    with library.File("data", "w") as file:
        file.update(parts)
else:
    library.save({name: library.from_numpy(part) for name, part in parts.items()}, "data")
