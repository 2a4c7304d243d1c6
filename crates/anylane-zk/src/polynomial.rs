//! Polynomials that stay on the device, as buffers of their coefficients from the constant one up, or of their values.

use std::ops::Range;

use anylane_core::{Result, during};
use anylane_field::{Fp, Modulus};
use anylane_runtime::Buffer;
use anylane_runtime::internal::{part, part_mut};
use anylane_runtime::split::{binding_room, granule, pieces};
use anylane_zk_kernels::polynomial::{GROUP, RUN};

pub(crate) mod kernels {
    use anylane_kernel::lang::{Input, Output, Val};
    use anylane_runtime::internal::cached;
    use anylane_runtime::{Function, Kernel};
    use anylane_zk_kernels::polynomial;
    use anylane_zk_kernels::recipes::field_key;

    use super::{Fp, GROUP, Modulus};

    type Binary<M> = Function<(Fp<M>, Fp<M>), Fp<M>>;
    type Pair<M> = (Val<Fp<M>>, Val<Fp<M>>);

    macro_rules! kernels {
        ($($name:ident: $kernel:ty = $define:expr;)*) => {$(
            #[allow(clippy::type_complexity)]
            pub fn $name<M: Modulus>() -> $kernel {
                cached(&field_key::<M>(concat!("polynomial-", stringify!($name))), || $define)
            }
        )*};
    }

    kernels! {
        add: Binary<M> = Function::map(|(a, b): Pair<M>| a + b);
        subtract: Binary<M> = Function::map(|(a, b): Pair<M>| a - b);
        multiply: Binary<M> = Function::map(|(a, b): Pair<M>| a * b);
        scale: Function<Fp<M>, Fp<M>, Fp<M>> = Function::map_with(|factor: Val<Fp<M>>, x: Val<Fp<M>>| x * factor);
        contract: Kernel<(Input<Fp<M>>, Output<Fp<M>>), Fp<M>> = Kernel::with_config(GROUP, polynomial::contract);
        expand: Kernel<(Input<Fp<M>>, Input<Fp<M>>, Output<Fp<M>>), Fp<M>> = Kernel::with_config(GROUP, polynomial::expand);
    }
}

macro_rules! elementwise {
    ($(#[$doc:meta] $name:ident;)*) => {$(
        #[$doc]
        pub fn $name<M: Modulus>(a: &Buffer<Fp<M>>, b: &Buffer<Fp<M>>) -> Result<Buffer<Fp<M>>> {
            during(stringify!($name), || kernels::$name::<M>().run(a.session(), (a, b)))
        }
    )*};
}

elementwise! {
    /// The sum of each two entries. The buffers have one length.
    add;
    /// The difference of each two entries. The buffers have one length.
    subtract;
    /// The product of each two entries, which multiplies polynomials given by their values. The buffers have one length.
    multiply;
}

/// Each entry times `factor`.
pub fn scale<M: Modulus>(entries: &Buffer<Fp<M>>, factor: Fp<M>) -> Result<Buffer<Fp<M>>> {
    during("scale", || kernels::scale::<M>().run_with(entries.session(), entries, &factor))
}

/// The value at `z` of the polynomial with these coefficients; zero if there are none.
pub fn evaluate<M: Modulus>(coefficients: &Buffer<Fp<M>>, z: Fp<M>) -> Result<Fp<M>> {
    during("evaluate", || match coefficients.len() {
        0 | 1 => coefficients.to_vec().map(|constant| constant.iter().sum()),
        _ => contract(coefficients, z).and_then(|shorter| evaluate(&shorter, z.pow([RUN as u64]))),
    })
}

/// Divides the polynomial by `X - z`, and gives the quotient, which has one coefficient fewer, and the remainder, which
/// is the value at `z`.
#[allow(clippy::type_complexity)]
pub fn divide_by_linear<M: Modulus>(coefficients: &Buffer<Fp<M>>, z: Fp<M>) -> Result<(Buffer<Fp<M>>, Fp<M>)> {
    let (session, len) = (coefficients.session(), coefficients.len());
    during("divide_by_linear", || {
        let mut quotient = Buffer::zeros(session, len.saturating_sub(1))?;
        if len <= 1 {
            return Ok((quotient, evaluate(coefficients, z)?));
        }
        let (above, remainder) = divide_by_linear(&contract(coefficients, z)?, z.pow([RUN as u64]))?;
        for (piece, runs) in runs(coefficients) {
            let groups = runs.len().div_ceil(GROUP);
            let operands = (part(coefficients, piece.clone()), part(&above, runs), part_mut(&mut quotient, piece));
            kernels::expand::<M>().launch_with(session, groups, operands, &z)?;
        }
        Ok((quotient, remainder))
    })
}

/// The pieces of `coefficients` that a binding holds, each with its runs.
fn runs<M: Modulus>(coefficients: &Buffer<Fp<M>>) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    let (session, unit) = (coefficients.session(), RUN * granule::<Fp<M>>(coefficients.session()));
    let len = (binding_room(session) / size_of::<Fp<M>>() / unit).max(1) * unit;
    pieces(0..coefficients.len(), len).map(|piece| (piece.clone(), piece.start / RUN..piece.end.div_ceil(RUN)))
}

/// A polynomial that is `RUN` times shorter, and has at `z^RUN` the value that this one has at `z`.
fn contract<M: Modulus>(coefficients: &Buffer<Fp<M>>, z: Fp<M>) -> Result<Buffer<Fp<M>>> {
    let session = coefficients.session();
    let mut values = Buffer::zeros(session, coefficients.len().div_ceil(RUN))?;
    for (piece, runs) in runs(coefficients) {
        let groups = runs.len().div_ceil(GROUP);
        let operands = (part(coefficients, piece), part_mut(&mut values, runs));
        kernels::contract::<M>().launch_with(session, groups, operands, &z)?;
    }
    Ok(values)
}
