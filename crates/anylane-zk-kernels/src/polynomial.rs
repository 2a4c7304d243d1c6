//! Horner's rule in runs, for evaluating a polynomial and dividing it by `X - z`.

use anylane_field::{Fp, Modulus};
use anylane_kernel::lang::{Group, Input, Output, Seq, Val, when};

/// The invocations in a workgroup.
pub const GROUP: usize = 128;
/// The coefficients that an invocation takes.
pub const RUN: usize = 16;

/// The value of this invocation's run at `z`, with `above` as one more coefficient. `visit` is given each index, and
/// the value of all that lies above it.
fn horner<M: Modulus>(
    z: Val<Fp<M>>,
    group: Group,
    coefficients: Input<Fp<M>>,
    above: Val<Fp<M>>,
    visit: impl Fn(Val<u32>, Val<Fp<M>>),
) -> Val<Fp<M>> {
    let last = (group.global_index() + 1) * RUN as u32 - 1;
    Seq::range(0u32, RUN as u32).fold(above, |sum, step| {
        visit(last - step, sum);
        sum * z + coefficients.read_or_zero(last - step)
    })
}

/// Writes each run's value at `z`. They are the coefficients of a polynomial that has the whole's value at `z^RUN`.
pub fn contract<M: Modulus>(z: Val<Fp<M>>, group: Group, (coefficients, values): (Input<Fp<M>>, Output<Fp<M>>)) {
    let run = group.global_index();
    when(run.lt(values.len()), || values.write(run, horner(z, group, coefficients, Val::zero(), |_, _| ())));
}

/// Writes the quotient by `X - z`, given that of the contracted polynomial by `X - z^RUN`.
pub fn expand<M: Modulus>(
    z: Val<Fp<M>>,
    group: Group,
    (coefficients, contracted, quotient): (Input<Fp<M>>, Input<Fp<M>>, Output<Fp<M>>),
) {
    horner(z, group, coefficients, contracted.read_or_zero(group.global_index()), |index, sum| {
        when(index.lt(quotient.len()), || quotient.write(index, sum));
    });
}
