//! Polynomials as their coefficients from the constant one up, or as their values. A buffer stays on its device, and a
//! slice is worked on by the calling thread.

use std::ops::Range;

use anylane_core::{Error, ErrorExt, Result, during, memory};
use anylane_field::{Fp, Modulus};
use anylane_runtime::Buffer;
use anylane_runtime::internal::{part, part_mut};
use anylane_runtime::split::{binding_room, granule, pieces};
use anylane_runtime::values::{Data, Values};
use anylane_zk_kernels::polynomial::{GROUP, RUN};

use crate::lists::same_lengths;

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

/// A slice, an array, a `Vec` or a [`Buffer`] of elements.
pub trait Polynomial<M: Modulus>: Values<Fp<M>> {
    /// A result: a `Buffer` for a buffer, and else a `Vec`.
    type Output: sealed::Made<M>;
}

mod sealed {
    use super::{Buffer, Fp, Modulus};

    pub enum Placed<M: Modulus> {
        Host(Vec<Fp<M>>),
        Device(Buffer<Fp<M>>),
    }

    pub trait Made<M: Modulus>: Sized {
        fn from_placed(placed: Placed<M>) -> Option<Self>;
    }

    impl<M: Modulus> Made<M> for Vec<Fp<M>> {
        fn from_placed(placed: Placed<M>) -> Option<Self> {
            if let Placed::Host(values) = placed { Some(values) } else { None }
        }
    }

    impl<M: Modulus> Made<M> for Buffer<Fp<M>> {
        fn from_placed(placed: Placed<M>) -> Option<Self> {
            if let Placed::Device(buffer) = placed { Some(buffer) } else { None }
        }
    }
}
use sealed::{Made, Placed};

macro_rules! polynomials {
    ($([$($generics:tt)*] $container:ty => $output:ty;)*) => {$(
        impl<M: Modulus, $($generics)*> Polynomial<M> for $container {
            type Output = $output;
        }
    )*};
}

polynomials! {
    [] [Fp<M>] => Vec<Fp<M>>;
    [] Vec<Fp<M>> => Self;
    [const N: usize] [Fp<M>; N] => Vec<Fp<M>>;
    [] Buffer<Fp<M>> => Self;
    [P: Polynomial<M> + ?Sized] &P => P::Output;
}

fn mixed() -> Error {
    Error::argument("polynomial", "a slice and a buffer cannot be mixed")
}

fn made<M: Modulus, T: Made<M>>(placed: Placed<M>) -> Result<T> {
    T::from_placed(placed).ok_or_else(mixed)
}

fn on_host<M: Modulus>(values: impl ExactSizeIterator<Item = Fp<M>>) -> Result<Placed<M>> {
    let mut all = memory::vec_with_capacity(values.len())?;
    all.extend(values);
    Ok(Placed::Host(all))
}

macro_rules! elementwise {
    ($(#[$doc:meta] $name:ident $operator:tt;)*) => {$(
        #[$doc]
        pub fn $name<M: Modulus, P: Polynomial<M> + ?Sized>(a: &P, b: &(impl Polynomial<M, Output = P::Output> + ?Sized)) -> Result<P::Output> {
            during(stringify!($name), || made(match (a.data(), b.data()) {
                (Data::Device(a), Data::Device(b)) => Placed::Device(kernels::$name::<M>().run(a.session(), (a, b))?),
                (Data::Host(a), Data::Host(b)) => {
                    same_lengths(stringify!($name), [("left entries", a.len()), ("right entries", b.len())])?;
                    on_host(a.iter().zip(b).map(|(&a, &b)| a $operator b))?
                }
                _ => return Err(mixed()),
            }))
        }
    )*};
}

elementwise! {
    /// The sum of each two entries. Both have one length.
    add +;
    /// The difference of each two entries. Both have one length.
    subtract -;
    /// The product of each two entries, which multiplies polynomials given by their values. Both have one length.
    multiply *;
}

/// Each entry times `factor`.
pub fn scale<M: Modulus, P: Polynomial<M> + ?Sized>(entries: &P, factor: Fp<M>) -> Result<P::Output> {
    during("scale", || {
        made(match entries.data() {
            Data::Device(entries) => {
                Placed::Device(kernels::scale::<M>().run_with(entries.session(), entries, &factor)?)
            }
            Data::Host(entries) => on_host(entries.iter().map(|&entry| entry * factor))?,
        })
    })
}

/// The value at `z` of the polynomial with these coefficients; zero if there are none.
pub fn evaluate<M: Modulus>(coefficients: &(impl Polynomial<M> + ?Sized), z: Fp<M>) -> Result<Fp<M>> {
    during("evaluate", || value_at(coefficients.data(), z))
}

fn value_at<M: Modulus>(coefficients: Data<'_, Fp<M>>, z: Fp<M>) -> Result<Fp<M>> {
    match coefficients {
        Data::Device(long) if long.len() > 1 => value_at(Data::Device(&contract(long, z)?), z.pow([RUN as u64])),
        _ => Ok(coefficients.on_host()?.iter().rfold(Fp::ZERO, |value, &coefficient| value * z + coefficient)),
    }
}

/// Divides the polynomial by `X - z`, and gives the quotient, which has one coefficient fewer, and the remainder, which
/// is the value at `z`.
pub fn divide_by_linear<M: Modulus, P: Polynomial<M> + ?Sized>(
    coefficients: &P,
    z: Fp<M>,
) -> Result<(P::Output, Fp<M>)> {
    during("divide_by_linear", || match coefficients.data() {
        Data::Device(buffer) => {
            divide(buffer, z).and_then(|(quotient, rest)| Ok((made(Placed::Device(quotient))?, rest)))
        }
        Data::Host(coefficients) => {
            let (mut quotient, mut rest) =
                (memory::filled_vec(coefficients.len().saturating_sub(1), Fp::ZERO)?, Fp::ZERO);
            for (at, &coefficient) in coefficients.iter().enumerate().rev() {
                quotient.get_mut(at).into_iter().for_each(|place| *place = rest);
                rest = rest * z + coefficient;
            }
            Ok((made(Placed::Host(quotient))?, rest))
        }
    })
}

#[allow(clippy::type_complexity)]
fn divide<M: Modulus>(coefficients: &Buffer<Fp<M>>, z: Fp<M>) -> Result<(Buffer<Fp<M>>, Fp<M>)> {
    let (session, len) = (coefficients.session(), coefficients.len());
    let mut quotient = Buffer::zeros(session, len.saturating_sub(1))?;
    if len <= 1 {
        return Ok((quotient, value_at(Data::Device(coefficients), z)?));
    }
    let (above, remainder) = divide(&contract(coefficients, z)?, z.pow([RUN as u64]))?;
    for (piece, runs) in runs(coefficients) {
        let groups = runs.len().div_ceil(GROUP);
        let operands = (part(coefficients, piece.clone()), part(&above, runs), part_mut(&mut quotient, piece));
        kernels::expand::<M>().launch_with(session, groups, operands, &z)?;
    }
    Ok((quotient, remainder))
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
