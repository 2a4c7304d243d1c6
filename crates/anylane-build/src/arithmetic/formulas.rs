//! The functions and constants of each field and curve, under the names that `ec-gpu-gen` gives them.

use anylane_core::Result;
use anylane_field::algebra::{Algebra, Field, branch, select};
use anylane_field::curve::{Affine, Curve, Projective, RawPoint};
use anylane_field::{Fp, Modulus, RawField, limbs};
use anylane_kernel::lang::{self, Flatten, Residue, Seq, Traced, TracedForm, Val};
use anylane_kernel::trace::{self, Nodes};
use anylane_zk_kernels::recipes::Msm;

use super::{CType, Library};

type Word = Val<u32>;
type Binary<F> = fn(Traced<F>, Traced<F>) -> Traced<F>;

fn element<F: Field>(words: &[Word]) -> Traced<F> {
    let len = words.len() / F::DEGREE;
    Algebra::from_coefficients(|index| Val::<Fp<F::Modulus>>::from_words(&words[index * len..][..len]))
}

fn elements<F: Field, const N: usize>(words: &[Word]) -> [Traced<F>; N] {
    let len = words.len() / N;
    std::array::from_fn(|index| element::<F>(&words[index * len..][..len]))
}

fn words<F: Field>(values: &[Traced<F>]) -> Vec<Word> {
    values.iter().flat_map(|value| (0..F::DEGREE).flat_map(|index| value.coefficient(index).words())).collect()
}

fn constant(limbs: &[u64]) -> Vec<u32> {
    (0..2 * limbs.len()).map(|word| limbs::bits(limbs, 32 * word, 32) as u32).collect()
}

fn residues<F: Field>(values: &[F]) -> Vec<u32> {
    let primes = values.iter().flat_map(|value| (0..F::DEGREE).map(|index| value.coefficient(index)));
    primes.flat_map(|prime| constant(prime.residue().as_ref())).collect()
}

/// Right-to-left binary exponentiation.
fn power<F: Field>(base: &[Word], exponent: Word) -> Vec<Word> {
    let nodes = |power, base, rest: Word| {
        words::<F>(&[power, base]).into_iter().chain([rest]).map(Val::traced).collect::<Nodes>()
    };
    let vals = |nodes: &[_]| nodes.iter().map(|&node| Word::from_nodes(&[node])).collect::<Vec<_>>();
    let last = trace::repeat(&nodes(Algebra::splat(F::ONE), element::<F>(base), exponent), |state| {
        let state = vals(state);
        let ([power, base], rest) = (elements::<F, 2>(&state[..state.len() - 1]), state[state.len() - 1]);
        trace::exit_if(rest.eq(0).traced());
        nodes(branch((rest & 1).eq(1), || power * base, || power), base.square(), rest >> 1u32)
    });
    vals(&last[..base.len()])
}

/// Bit `index` of an integer, where bit 0 is the highest that its words have.
fn bit(words: &[Word], index: Word) -> Word {
    let from_the_top = (0u32..).zip(words.iter().rev());
    from_the_top.fold(Word::zero(), |found, (place, &word)| lang::select((index / 32).eq(place), word, found))
        >> (31 - index % 32)
        & 1
}

/// The point with the Jacobian coordinates in `words`.
fn from_jacobian<C: Curve>(words: &[Word]) -> Projective<C, Traced<C::Base>> {
    let [x, y, z] = elements::<C::Base, 3>(words);
    let zz = z.square();
    Projective::from_raw([x, y, zz, zz * z])
}

/// From XYZZ coordinates, with `zzz` for `z`: its square is the cube of `zz`.
fn to_jacobian<C: Curve>(point: Projective<C, Traced<C::Base>>) -> Vec<Word> {
    let ([x, y, zz, zzz], identity) = (point.raw(), jacobian_identity::<C::Base>().map(Algebra::splat));
    words::<C::Base>(&select(point.is_identity(), identity, [x * zz.square(), y * zzz.square(), zzz]))
}

fn jacobian_identity<F: Field>() -> [F; 3] {
    [F::ZERO, F::ONE, F::ZERO]
}

impl Library {
    /// What a field of either degree has.
    fn algebra<F: Field>(&mut self, ctype: &CType) {
        let name = |suffix: &str| format!("{}_{suffix}", ctype.name());
        self.structs.push(ctype.clone());
        self.constants.extend(
            [("ZERO", F::ZERO), ("ONE", F::ONE)].map(|(what, value)| (name(what), ctype.clone(), residues(&[value]))),
        );
        let binary: [(_, Binary<F>); _] = [("add", |a, b| a + b), ("sub", |a, b| a - b), ("mul", |a, b| a * b)];
        for (what, formula) in binary {
            self.function(name(what), &[ctype, ctype], ctype, move |of| {
                words::<F>(&[formula(element::<F>(of[0]), element::<F>(of[1]))])
            });
        }
        self.function(name("sqr"), &[ctype], ctype, |of| words::<F>(&[element::<F>(of[0]).square()]));
        self.function(name("double"), &[ctype], ctype, |of| words::<F>(&[element::<F>(of[0]).double()]));
        self.function(name("pow"), &[ctype, &CType::Word], ctype, |of| power::<F>(of[0], of[1][0]));
        self.function(name("eq"), &[ctype, ctype], &CType::Bool, |of| {
            vec![of[0].iter().zip(of[1]).fold(Word::zero(), |any, (&a, &b)| any | (a ^ b)).eq(0).cast()]
        });
    }

    fn prime<M: Modulus>(&mut self, name: &str) -> Result<CType> {
        let (len, named) = (M::FIELD.len, |suffix: &str| format!("{name}_{suffix}"));
        let ctype = CType::Prime(name.into(), 2 * len);
        if !self.claim(name, format!("{:?}", M::FIELD.modulus))? {
            return Ok(ctype);
        }
        self.algebra::<Fp<M>>(&ctype);
        let integers = [("P", M::FIELD.modulus), ("R2", M::FIELD.radix)];
        self.constants.extend(integers.map(|(what, value)| (named(what), ctype.clone(), constant(&value[..len]))));
        self.function(named("mont"), &[&ctype], &ctype, |of| {
            (Val::from(Fp::<M>::from_residue(limbs::narrow(&M::FIELD.radix))) * element::<Fp<M>>(of[0])).words()
        });
        self.function(named("unmont"), &[&ctype], &ctype, |of| element::<Fp<M>>(of[0]).to_words());
        self.function(named("gte"), &[&ctype, &ctype], &CType::Bool, |of| {
            // From the lowest word up, so that the highest one that differs decides.
            let pairs = of[0].iter().zip(of[1]);
            vec![pairs.fold(Word::from(1), |below, (&a, &b)| lang::select(a.eq(b), below, a.gt(b).cast::<u32>()))]
        });
        self.function(named("get_bit"), &[&ctype, &CType::Word], &CType::Bool, |of| vec![bit(of[0], of[1][0])]);
        self.function(named("get_bits"), &[&ctype, &CType::Word, &CType::Word], &CType::Word, |of| {
            let (words, skip, count) = (of[0], of[1][0], of[2][0]);
            vec![Seq::range(0u32, count).fold(Word::zero(), |high, index| high << 1u32 | bit(words, skip + index))]
        });
        Ok(ctype)
    }

    pub fn field<M: Modulus>(&mut self, name: &str) -> Result<()> {
        self.prime::<M>(name).map(drop)
    }

    /// The curve `name`, with its fields. The prime field under an extension is `base_prime`.
    pub fn curve<C: Curve>(&mut self, name: &str, base: &str, scalar: &str) -> Result<()> {
        self.prime::<C::Order>(scalar)?;
        let (meaning, is_prime) = (format!("{:?}", Msm::<C>::fold().key.as_bytes()), C::Base::DEGREE == 1);
        let mut coordinate =
            self.prime::<<C::Base as Field>::Modulus>(&if is_prime { base.into() } else { format!("{base}_prime") })?;
        if !self.claim(name, meaning.clone())? {
            return Ok(());
        }
        if !is_prime {
            self.claim(base, format!("the base of {meaning}"))?;
            coordinate = CType::Struct(base.into(), &["c0", "c1"], Box::new(coordinate));
            self.algebra::<C::Base>(&coordinate);
        }
        let named = |suffix: &str| format!("{name}_{suffix}");
        let affine = CType::Struct(named("affine"), &["x", "y"], Box::new(coordinate.clone()));
        let sum = CType::Struct(named("jacobian"), &["x", "y", "z"], Box::new(coordinate));
        self.structs.extend([affine.clone(), sum.clone()]);
        self.constants.push((named("ZERO"), sum.clone(), residues(&jacobian_identity::<C::Base>())));
        self.function(named("double"), &[&sum], &sum, |of| to_jacobian(from_jacobian::<C>(of[0]).double()));
        self.function(named("add"), &[&sum, &sum], &sum, |of| {
            to_jacobian(from_jacobian::<C>(of[0]) + from_jacobian::<C>(of[1]))
        });
        self.function(named("add_mixed"), &[&sum, &affine], &sum, |of| {
            to_jacobian(from_jacobian::<C>(of[0]) + Affine::from_raw(elements::<C::Base, 2>(of[1])))
        });
        Ok(())
    }
}
