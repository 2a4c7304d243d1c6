#!/usr/bin/env python3
"""Writes the constants of the kernel language's elementary functions, as Rust.

It needs mpmath, takes no arguments, and prints the error of each polynomial.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type annotations.
Function = Callable[[Real], Real]

OUTPUT = Path(__file__).parent.parent / "crates/anylane-kernel/src/math/coefficients.rs"
WORKING_BITS = 320
SAMPLES = 600
MOST_EXCHANGES = 30

HEADER = """\
//! The constants of each precision, written by `scripts/fit_coefficients.py`: change that, and run it.
#![allow(clippy::approx_constant)]

use super::Constants;
"""


@dataclass(frozen=True)
class Precision:
    """A float format, and the choices that are made for it."""

    name: str
    word_bits: int
    significand_bits: int
    greatest_exponent: int
    # The greatest angle that is reduced by subtracting the parts of pi / 2.
    moderate_angle: int
    # The bits after the point at which each part of pi / 2 but the last ends.
    right_angle_places: tuple[int, int, int]
    # The number of coefficients of each polynomial.
    terms: dict[str, int]

    def round(self, value: Real) -> Real:
        """The nearest number of this format."""
        with mp.workprec(self.significand_bits):
            return +value


SINGLE = Precision(
    name="SINGLE",
    word_bits=32,
    significand_bits=24,
    greatest_exponent=127,
    moderate_angle=6000,
    right_angle_places=(12, 24, 38),
    terms={
        "exp": 5,
        "ln": 8,
        "atanh": 3,
        "sin": 3,
        "cos": 4,
        "asin": 5,
        "atan": 8,
        "tanh": 5,
        "erf": 7,
        "ln_erfc": 7,
    },
)
DOUBLE = Precision(
    name="DOUBLE",
    word_bits=64,
    significand_bits=53,
    greatest_exponent=1023,
    moderate_angle=2**22,
    right_angle_places=(29, 53, 83),
    terms={
        "exp": 10,
        "ln": 20,
        "atanh": 7,
        "sin": 6,
        "cos": 7,
        "asin": 12,
        "atan": 20,
        "tanh": 11,
        "erf": 12,
        "ln_erfc": 17,
    },
)


@dataclass(frozen=True)
class Problem:
    """A function to approximate; `weight` turns its error into that of the result."""

    start: Real
    end: Real
    function: Function
    weight: Function


def peaks(errors: Sequence[Real], count: int) -> list[int]:
    """The indices of `count` extremes of alternating sign, with the greatest."""
    runs = groupby(range(len(errors)), key=lambda index: errors[index] > 0)
    found = [max(run, key=lambda index: abs(errors[index])) for _, run in runs]
    while len(found) > count:
        found.pop(0 if abs(errors[found[0]]) < abs(errors[found[-1]]) else -1)
    return found


def fit(problem: Problem, terms: int, precision: Precision) -> tuple[list[Real], Real]:
    """Near-minimax coefficients, the constant first, and their weighted error."""
    middle = (problem.start + problem.end) / 2
    radius = (problem.end - problem.start) / 2
    angles = [mp.pi * (index + 0.5) / SAMPLES for index in range(SAMPLES)]
    points = [middle - radius * mp.cos(angle) for angle in angles]
    weights = [abs(problem.weight(x)) for x in points]
    targets = [w * problem.function(x) for x, w in zip(points, weights)]
    rows = [[w * x**power for power in range(terms)] for x, w in zip(points, weights)]
    columns = list(zip(*rows))
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in columns])

    def errors(coefficients: Sequence[Real]) -> list[Real]:
        return [t - mp.fdot(row, coefficients) for row, t in zip(rows, targets)]

    # Remez's exchange, from the least-squares fit, whose error already alternates.
    coefficients = list(mp.lu_solve(gram, [mp.fdot(c, targets) for c in columns]))
    reference: list[int] = []
    for _ in range(MOST_EXCHANGES):
        previous, reference = reference, peaks(errors(coefficients), terms + 1)
        if reference == previous:
            break
        system = [[*rows[index], (-1) ** turn] for turn, index in enumerate(reference)]
        levelled = mp.lu_solve(system, [targets[index] for index in reference])
        coefficients = list(levelled)[:terms]
    else:
        raise ArithmeticError("the exchange does not settle")

    # The later coefficients make up for the rounding of each, by least squares.
    for power in range(terms):
        lost = coefficients[power] - precision.round(coefficients[power])
        coefficients[power] -= lost
        if (rest := power + 1) < terms:
            shares = mp.lu_solve(gram[rest:, rest:], gram[rest:, power])
            for later, share in enumerate(shares, rest):
                coefficients[later] += lost * share
    return coefficients, max(map(abs, errors(coefficients)))


def odd(function: Function, end: Real) -> Problem:
    """`function(x) = x + x^3 P(x^2)` up to `end`."""
    return Problem(
        mp.zero,
        mp.mpf(end) ** 2,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def saturation(complement: Function, precision: Precision) -> Real:
    """A number from which `1 - complement(x)` rounds to 1, with a bit to spare."""
    x = mp.one
    while complement(x) > mp.ldexp(1, -precision.significand_bits - 2):
        x += mp.mpf(1) / 16
    return x


def problems(precision: Precision) -> dict[str, Problem]:
    """What each polynomial stands for. `Constants` in the Rust code says the same."""
    # A rounded quotient can pick the second nearest multiple, so ranges have a margin.
    half_ln_2 = mp.ln2 / 2 * 1.001
    eighth_turn = mp.pi / 4 * 1.001
    root_2 = mp.sqrt(2)
    # Where erfc is almost lost in rounding, its logarithm must still be roughly right.
    least_weight = mp.ldexp(1, 4 - precision.significand_bits)
    return {
        "exp": Problem(
            -half_ln_2,
            half_ln_2,
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.exp(r),
        ),
        "ln": Problem(
            1 / root_2 - 1,
            root_2 - 1,
            lambda f: (mp.log1p(f) - f) / f**2,
            lambda f: f**2 / mp.log1p(f),
        ),
        "atanh": Problem(
            mp.zero,
            ((root_2 - 1) / (root_2 + 1)) ** 2,
            lambda z: (3 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 3 - z) / z**2,
            lambda z: z**2 / 3,
        ),
        "sin": odd(mp.sin, eighth_turn),
        "cos": Problem(
            mp.zero,
            eighth_turn**2,
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
        ),
        "asin": odd(mp.asin, 0.5),
        "atan": odd(mp.atan, 1),
        "tanh": odd(mp.tanh, 0.625),
        "erf": Problem(
            mp.zero,
            mp.one,
            lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
            lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        ),
        "ln_erfc": Problem(
            mp.zero,
            saturation(mp.erfc, precision) - 1,
            lambda t: mp.ln(mp.erfc(t + 1)),
            lambda t: max(mp.erfc(t + 1), least_weight),
        ),
    }


def parts(value: Real, places: Sequence[int], factor: int, precision: Precision) -> list[Real]:
    """Terms of `value`; all but the last have exact products with 0 to `factor`."""
    found = []
    for place in places:
        whole = int(mp.nint(mp.ldexp(value, place)))
        if abs(whole) // (whole & -whole) * factor >> precision.significand_bits:
            raise ArithmeticError(f"the part that ends at bit {place} is too long")
        found.append(mp.ldexp(whole, -place))
        value -= found[-1]
    return [*found, precision.round(value)]


def factors(value: Real, precision: Precision) -> list[Real]:
    """Two numbers whose exact product is much nearer to `value` than any one number."""
    firsts = [precision.round(1 + mp.mpf(step) / 4099) for step in range(1024)]
    pairs = [[first, precision.round(value / first)] for first in firsts]
    return min(pairs, key=lambda pair: abs(pair[0] * pair[1] - value))


def two_over_pi(precision: Precision) -> list[int]:
    """A word of zeros, and then as many words as the greatest exponent reaches."""
    width = precision.word_bits
    count = (precision.greatest_exponent - precision.significand_bits) // width + 5
    with mp.workprec(count * width + 64):
        bits = int(mp.ldexp(2 / mp.pi, (count - 1) * width))
    return [(bits >> (index * width)) % 2**width for index in reversed(range(count))]


def literal(value: Real) -> str:
    """A Rust `f64` that is exactly `value`."""
    return repr(float(value))


def array(items: Sequence[str], opening: str) -> str:
    """A Rust array or slice, with four items to a line."""
    lines = [", ".join(items[start : start + 4]) for start in range(0, len(items), 4)]
    if len(lines) == 1:
        return f"{opening}{lines[0]}]"
    return opening + "".join(f"\n        {line}," for line in lines) + "\n    ]"


def constants(precision: Precision) -> str:
    """The Rust constant for one precision."""
    bits, range_bits = precision.significand_bits, precision.greatest_exponent + 1
    overflow = range_bits * mp.ln2
    # Any exponent, subnormal ones included, and a margin below them.
    exponents = range_bits + bits + 16
    place = bits - exponents.bit_length() - 1
    quadrants = int(precision.moderate_angle / (mp.pi / 2)) + 1
    scalars = {
        "exp_overflow": mp.fadd(overflow, 0, prec=bits, rounding="f"),
        "exp_underflow": -mp.ceil((range_bits + bits + 8) * mp.ln2),
        "tanh_saturation": saturation(lambda x: 1 - mp.tanh(x), precision),
        "erf_saturation": saturation(mp.erfc, precision),
        "moderate_angle": precision.moderate_angle,
        "right_angle_excess": precision.round(mp.pi / 2 - 1.5),
    }
    arrays = {
        "ln_2": parts(mp.ln2, [place], exponents, precision),
        "three_halves_ln_2": parts(mp.ln2 * 1.5, [place], exponents, precision),
        "right_angle_factors": factors(mp.pi / 2, precision),
        "right_angle_parts": parts(mp.pi / 2, precision.right_angle_places, quadrants, precision),
    }
    fields = {name: literal(value) for name, value in scalars.items()}
    for name, values in arrays.items():
        fields[name] = array([literal(value) for value in values], "[")
    fields["quarter_pi"] = f"{int(mp.ldexp(mp.pi / 4, precision.word_bits)):#_x}"
    digits = precision.word_bits // 16 * 5 + 1
    words = [f"{word:#0{digits}_x}" for word in two_over_pi(precision)]
    fields["two_over_pi"] = array(words, "&[")
    for name, problem in problems(precision).items():
        coefficients, error = fit(problem, precision.terms[name], precision)
        print(f"{precision.name} {name}: error 2^{float(mp.log(error, 2)):.1f}")
        fields[name] = array([literal(value) for value in coefficients], "&[")
    body = "".join(f"    {name}: {value},\n" for name, value in fields.items())
    opening = f"pub const {precision.name}: Constants = Constants {{"
    return f"\n#[rustfmt::skip]\n{opening}\n{body}}};\n"


def normal_tail() -> str:
    """The logarithm of the normal distribution's tail, weighted for GELU's absolute error and its relative one."""
    problem = Problem(mp.mpf(0), mp.mpf(6), lambda x: mp.log(mp.ncdf(-x)), lambda x: (1 + x) * mp.ncdf(-x) + 0.01)
    coefficients, error = fit(problem, 9, SINGLE)
    if sum(value * 16**power for power, value in enumerate(coefficients)) > -150 * mp.ln2:
        raise ArithmeticError("the tail is not 0 in single precision at 16, where GELU stops following it")
    print(f"normal tail: error 2^{float(mp.log(error, 2)):.1f}")
    values = array([literal(value) for value in coefficients], "&[").replace("\n    ", "\n")
    return f"\n#[rustfmt::skip]\npub const NORMAL_TAIL: &[f64] = {values};\n"


def main() -> None:
    """Writes the file."""
    mp.prec = WORKING_BITS
    OUTPUT.write_text(HEADER + constants(SINGLE) + constants(DOUBLE) + normal_tail(), newline="\n")


if __name__ == "__main__":
    main()
