"""Assembles the built-in kernels for NVIDIA's cards, and prints their registers, their spills and what their loops hold.

Usage: python3 bench/gpu_code.py ANYLANE [FILTER], with the settings of `.ci/install cuda`. It needs no GPU, and fails
if a bound below does not hold.
"""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ARCHITECTURES = ["sm_80", "sm_90", "sm_120"]
# The instruction that does a kernel's work, and the least share of its loop that this must have.
SHARES = {
    "matmul": ("FFMA", 0.6),
    "matmul-large": ("FFMA", 0.6),
    "matmul-half": ("FFMA", 0.6),
    "matmul-4-bit": ("FFMA", 0.6),
    "matmul-bytes": ("IDP", 0.6),
    "convolution": ("FFMA", 0.6),
    # Each multiply-add comes with a subtraction.
    "distances": ("FFMA", 0.4),
    "attention": ("FFMA", 0.6),
    "attention-128": ("FFMA", 0.6),
}
# The turns of the two loops within the one over tiles of keys.
TURNS = {"attention": [4, 4], "attention-128": [8, 4]}
BUTTERFLIES_IN_A_ROUND, MOST_FOR_A_BUTTERFLY = 12, 45


@dataclass
class Loop:
    first: int
    opcodes: list[str]

    def holds(self, other: "Loop") -> bool:
        return other is not self and self.first <= other.first < self.first + len(self.opcodes)


def run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def loops_of(listing: str) -> list[Loop]:
    """From each label to a later branch back to it."""
    labels: dict[str, int] = {}
    opcodes: list[str] = []
    loops = []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            labels[label[1]] = len(opcodes)
        elif step := re.match(r"\s+/\*[0-9a-f]+\*/\s+(?:@\S+ )?([A-Z0-9]+)(?:.*`\((\S+)\))?", line):
            opcodes.append(step[1])
            if step[1] == "BRA" and step[2] in labels:
                loops.append(Loop(labels[step[2]], opcodes[labels[step[2]] :]))
    return loops


def hot_loop(name: str, loops: list[Loop]) -> tuple[str, bool]:
    """What one turn of the kernel's main loop runs, in words, and whether that is within its bound."""
    if name in ["ntt-forward", "ntt-inverse"]:
        each = max(len(loop.opcodes) for loop in loops) / BUTTERFLIES_IN_A_ROUND
        return f"{each:.1f} instructions for a butterfly", each <= MOST_FOR_A_BUTTERFLY
    if name not in SHARES:
        return "", True
    opcode, least = SHARES[name]
    outer = max(loops, key=lambda loop: loop.opcodes.count(opcode))
    inner = [loop for loop in loops if outer.holds(loop)]
    turns = zip(inner, TURNS.get(name, []), strict=True)
    steps = outer.opcodes + [step for loop, count in turns for step in loop.opcodes * (count - 1)]
    share = steps.count(opcode) / len(steps)
    return f"{opcode} is {steps.count(opcode)} of {len(steps)}, {share:.0%}", share >= least


def main(program: str, wanted: str = "") -> None:
    tools, missed = Path(os.environ["CUDA_TOOLS"]), []
    print(f"| Kernel | Registers, and any bytes spilled, on {', '.join(ARCHITECTURES)} | Its loop on sm_90 |")
    print("|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        text = Path(directory, "kernel.ptx")
        for name in [name for name in run(program, "emit", "--list").split() if wanted in name]:
            text.write_text(run(program, "emit", name, "--target", "ptx"))
            cells, spills = [], False
            for architecture in ARCHITECTURES:
                log = run(tools / "ptxas", "-v", "-arch", architecture, "-o", Path(directory, architecture), text)
                registers = re.findall(r"Used (\d+) registers", log)[0]
                spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
                cells.append(f"{registers} + {spilled} B" if spilled else registers)
                spills |= spilled > 0
            words, holds = hot_loop(name, loops_of(run(tools / "nvdisasm", Path(directory, "sm_90"))))
            print(f"| `{name}` | {', '.join(cells)} | {words} |", flush=True)
            if not holds or spills:
                missed.append(name)
    if missed:
        sys.exit(f"out of bounds: {', '.join(missed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
