"""Checks `anylane matmul` against NumPy, on files that NumPy writes. Usage: compare_with_numpy.py PROGRAM."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def check(program: str, backend: str, a: Array, b: Array, version: tuple[int, int] = (1, 0)) -> None:
    """Exits unless the program's product is NumPy's in 64 bits: exactly, or for floats within their rounding error."""
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, name) for name in ("a.npy", "b.npy", "c.npy")]
        for path, array in zip(paths, (a, b), strict=False):
            with path.open("wb") as file:
                np.lib.format.write_array(file, array, version)
        subprocess.run([program, "matmul", *paths[:2], "-o", paths[2], "--backend", backend], check=True)
        found = np.load(paths[2])
    promoted = np.result_type(a, b)
    if promoted.kind == "f":
        wide_a, wide_b, dtype = a.astype(np.float64), b.astype(np.float64), np.promote_types(promoted, np.float32)
        bound = 4 * np.sqrt(a.shape[-1]) * np.finfo(dtype).eps * (np.abs(wide_a) @ np.abs(wide_b))
    else:
        wide_a, wide_b, dtype, bound = a.astype(np.int64), b.astype(np.int64), np.dtype(np.int64), 0
    expected = wide_a @ wide_b
    if not (found.dtype == dtype and found.shape == expected.shape and np.all(np.abs(found - expected) <= bound)):
        sys.exit(f"{backend}: {a.dtype}{a.shape} x {b.dtype}{b.shape} differs from NumPy")


def main() -> None:
    program, random = sys.argv[1], np.random.default_rng(1)

    def array(dtype: str, *shape: int) -> Array:
        return (random.standard_normal(shape) * 4).astype(dtype)

    for dtype in ("<f4", "<f8"):
        check(program, "cpu", array(dtype, 2048, 2048), array(dtype, 2048, 2048))
    for backend in ("cpu", "simulator", "webgpu"):
        check(program, backend, array("<f4", 200, 150), array("<f4", 150, 170))
        check(program, backend, np.asfortranarray(array(">f8", 70, 33)), array("<f4", 33, 65), (2, 0))
        check(program, backend, array("<i2", 3, 1, 20, 9), np.asfortranarray(array("<f2", 4, 9, 11)), (3, 0))
        check(program, backend, array(">i8", 40), array("?", 40, 5))
        check(program, backend, array("<i8", 5, 9) * 12_345_679, array("<i4", 9, 3) * 12_345_679)
        check(program, backend, array("<f4", 7), array("<f4", 7))
        check(program, backend, array("<f4", 2, 0), array("<f4", 0, 3))


if __name__ == "__main__":
    main()
