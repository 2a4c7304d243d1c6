"""Writes the node tests of PyPI's onnx as folders of a model with its inputs and outputs, which its wheel lacks.

Usage: write_node_tests.py DIRECTORY
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests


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
                    # Sequences and optionals are left out, as the models that take them are.
                    if isinstance(value, (np.ndarray, np.generic)):
                        value = onnx.numpy_helper.from_array(np.asarray(value))
                    if isinstance(value, onnx.TensorProto):
                        onnx.save_tensor(value, data / f"{kind}_{index}.pb")


if __name__ == "__main__":
    main()
