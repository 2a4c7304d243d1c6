"""Writes the node tests of PyPI's onnx as folders of a model with its inputs and outputs, which its wheel lacks.

Usage: write_node_tests.py DIRECTORY
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests


def save(value: Any, path: Path) -> None:
    """A tensor has raw bytes, a sequence is a folder of tensors, and an empty optional is an empty file."""
    if value is None:
        path.with_suffix(".none").touch()
    elif isinstance(value, list):
        path.mkdir()
        for index, member in enumerate(value):
            save(member, path / str(index))
    else:
        array = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
        onnx.save_tensor(onnx.numpy_helper.from_array(array), path.with_suffix(".pb"))


def main() -> None:
    # The cases overflow and divide by zero on purpose.
    warnings.simplefilter("ignore", RuntimeWarning)
    for case in load_model_tests(kind="node"):
        folder = Path(sys.argv[1]) / case.name
        folder.mkdir(parents=True)
        onnx.save(case.model, folder / "model.onnx")
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / f"test_data_set_{number}"
            data.mkdir()
            for kind, values in [("input", inputs), ("output", outputs)]:
                for index, value in enumerate(values):
                    save(value, data / f"{kind}_{index}")


if __name__ == "__main__":
    main()
