"""Draws docs/performance.svg from the tables of docs/performance.md. Run it when their figures change."""

import math
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"

# The start of each row's work, and its peer.
ROWS = [
    ("Julia set, 1024", "a scalar loop"),
    ("Julia set, 1024", "intrinsics, two vectors interleaved"),
    ("Matrix product, `f32`, 1024", "OpenBLAS"),
    ("MiniLM, 32", "ONNX Runtime"),
    ("MiniLM, quantised, 32", "ONNX Runtime"),
    ("BN254 FFT, 2^20", "halo2curves"),
    ("BLS12-381 G1 MSM, 2^16", "blst"),
    ("Poseidon2, width 3", "taceo-poseidon2"),
    ("BLS signatures, 1024", "blst"),
    ("KZG, commit", "c-kzg"),
    ("KZG, cells and proofs", "c-kzg"),
    ("NTT, forward, 4096, 50", "tfhe-ntt"),
    ("TFHE, a batch", "tfhe-rs"),
    ("CKKS", "SEAL"),
]
# In the order of the tables' last columns.
CHIPS = [("Zen 3, AVX2", "#e69f00"), ("Zen 4, AVX-512 IFMA", "#0072b2")]
WIDTH, TOP, ROW_HEIGHT, BAR_HEIGHT = 860, 56, 36, 13
# Where a ratio of 1 lies, and how far each doubling goes.
EVEN, DOUBLING = 460, 92


def x_of(ratio: float) -> float:
    return round(EVEN + DOUBLING * math.log2(ratio), 1)


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def draw(manual: str) -> str:
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in manual.splitlines() if line.startswith("|")]
    height = TOP + ROW_HEIGHT * len(ROWS) + 8
    shapes = [box(0, 0, WIDTH, height, "white"), text(12, 20, "Times as fast as the peer, on one core")]
    for index, (chip, colour) in enumerate(CHIPS):
        shapes += [box(EVEN + 130 * index, 10, 12, 12, colour), text(EVEN + 130 * index + 18, 20, chip)]
    for tick in (1, 2, 4, 8, 16):
        shapes += [box(x_of(tick), TOP - 6, 1, height - TOP, "#ddd"), text(x_of(tick), TOP - 12, f"{tick}×", "middle")]
    for index, (work, peer) in enumerate(ROWS):
        row = next((row for row in table if row[0].startswith(work) and row[1] == peer), None)
        if row is None:
            raise SystemExit(f"no row of the tables has {work!r} beside {peer!r}")
        y = TOP + ROW_HEIGHT * index
        shapes += [text(12, y + 11, row[0].replace("`", "")), text(12, y + 25, f"beside {peer}", colour="#666")]
        for line, (cell, (_, colour)) in enumerate(zip(row[-len(CHIPS) :], CHIPS, strict=True)):
            if not cell:
                continue
            left, right = sorted((EVEN, x_of(float(cell.removesuffix("×")))))
            top = y + line * (BAR_HEIGHT + 1)
            shapes += [box(left, top, right - left, BAR_HEIGHT, colour), text(right + 5, top + 11, cell)]
    size = f'width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw((DOCS / "performance.md").read_text("utf-8")), "utf-8")
