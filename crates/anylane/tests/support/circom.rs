//! Writes circom's files for any circuit. A key is made from known secrets, which takes a moment where snarkjs takes minutes.
#![allow(dead_code, reason = "each program uses a part")]

use anylane::curve::{Affine, Curve, Projective};
use anylane::field::{Field, Fp, Modulus};

/// Signals, each with its factor.
pub type Sum<M> = Vec<(u32, Fp<M>)>;

pub struct Circuit<M: Modulus> {
    /// Each says that the product of two sums is the third.
    pub constraints: Vec<[Sum<M>; 3]>,
    pub public: usize,
    /// 1, the public signals, and the rest.
    pub witness: Vec<Fp<M>>,
}

impl<M: Modulus> Circuit<M> {
    /// Each constraint makes a signal from three earlier ones: a bit from bits, or else one of full size.
    pub fn chain(constraints: usize, public: usize, of_bits: bool) -> Self {
        let (one, mut all) = (Fp::ONE, Vec::new());
        let mut witness = vec![one, Fp::ZERO, one, if of_bits { one } else { Fp::GENERATOR.pow([1000]) }];
        for step in 0..constraints {
            let (last, new) = (witness.len() - 1, witness.len() as u32);
            let [a, b, c] = [last, (step * 7919 + 2) % last, last - 1];
            let ([x, y, z], [a, b, c]) = ([a, b, c].map(|at| witness[at]), [a, b, c].map(|at| at as u32));
            let (constraint, value) = if of_bits {
                (
                    [vec![(a, one.double())], vec![(b, one)], vec![(a, one), (b, one), (new, -one)]],
                    x + y - (x * y).double(),
                )
            } else {
                (
                    [vec![(a, one), (b, one)], vec![(a, one), (0, Fp::from(7))], vec![(new, one), (c, -one)]],
                    (x + y) * (x + Fp::from(7)) + z,
                )
            };
            all.push(constraint);
            witness.push(value);
        }
        Self { constraints: all, public, witness }
    }

    /// From a `.r1cs` and a `.wtns` file.
    pub fn read(r1cs: &[u8], wtns: &[u8]) -> Self {
        let (header, mut rest) = (&r1cs[section(r1cs, 1)], &r1cs[section(r1cs, 2)]);
        let number = |bytes: &[u8]| u32::from_le_bytes(*bytes.first_chunk().unwrap());
        let mut sum = || -> Sum<M> {
            let count = number(rest.split_off(..4).unwrap()) as usize;
            rest.split_off(..36 * count)
                .unwrap()
                .chunks(36)
                .map(|term| (number(term), Fp::from_le_bytes(&term[4..]).unwrap()))
                .collect()
        };
        Self {
            constraints: (0..number(&header[60..])).map(|_| [sum(), sum(), sum()]).collect(),
            public: (number(&header[40..]) + number(&header[44..])) as usize,
            witness: wtns[section(wtns, 2)].chunks(32).map(|bytes| Fp::from_le_bytes(bytes).unwrap()).collect(),
        }
    }

    pub fn wtns(&self) -> Vec<u8> {
        let values = self.witness.iter().flat_map(|value| bytes(value.to_limbs())).collect();
        container(b"wtns", 2, &[[prime::<M>(), word(self.witness.len())].concat(), values])
    }

    pub fn zkey<G1: Curve<Order = M>, G2: Curve<Order = M>>(&self) -> Vec<u8> {
        let [tau, alpha, beta, gamma, delta] = [3, 5, 7, 11, 13].map(|base| Fp::<M>::from(base).pow([1001]));
        // Each public signal gets a row in A.
        let bound =
            Vec::from_iter((0..=self.public as u32).map(|signal| [vec![(signal, Fp::ONE)], Vec::new(), Vec::new()]));
        let (rows, signals) = ((self.constraints.len() + bound.len()).next_power_of_two(), self.witness.len());
        let (mut at_tau, mut entries) = ([(); 3].map(|()| vec![Fp::ZERO; signals]), Vec::new());
        for (row, (sums, basis)) in self.constraints.iter().chain(&bound).zip(lagrange(rows, tau)).enumerate() {
            for (matrix, &(signal, factor)) in
                (0..3).flat_map(|matrix| sums[matrix].iter().map(move |term| (matrix, term)))
            {
                at_tau[matrix][signal as usize] += factor * basis;
                if matrix < 2 {
                    entries.extend(
                        [word(matrix), word(row), word(signal as usize), montgomery(factor * radix())].concat(),
                    );
                }
            }
        }
        let [a, b, c] = &at_tau;
        let over = |divisor: Fp<M>, range: std::ops::Range<usize>| {
            let inverse = divisor.inverse().unwrap();
            multiples::<G1>(&Vec::from_iter(range.map(|at| (beta * a[at] + alpha * b[at] + c[at]) * inverse)))
        };
        let sizes = [signals, self.public, rows].map(word).concat();
        let points = [
            multiples::<G1>(&[alpha, beta]),
            multiples::<G2>(&[beta, gamma]),
            multiples::<G1>(&[delta]),
            multiples::<G2>(&[delta]),
        ];
        let inverse = delta.inverse().unwrap();
        let sections = [
            word(1),
            [prime::<<G1::Base as Field>::Modulus>(), prime::<M>(), sizes, points.concat()].concat(),
            over(gamma, 0..self.public + 1),
            [word(entries.len() / 44), entries].concat(),
            multiples::<G1>(a),
            multiples::<G1>(b),
            multiples::<G2>(b),
            over(delta, self.public + 1..signals),
            multiples::<G1>(&Vec::from_iter(
                lagrange(2 * rows, tau).into_iter().skip(1).step_by(2).map(|basis| basis * inverse),
            )),
            vec![0; 68],
        ];
        container(b"zkey", 1, &sections)
    }
}

/// Where a section's data lie.
pub fn section(file: &[u8], id: u32) -> std::ops::Range<usize> {
    let mut start = 24;
    loop {
        let end = start + u64::from_le_bytes(*file[..start].last_chunk().unwrap()) as usize;
        if file[start - 12..start - 8] == id.to_le_bytes() {
            return start..end;
        }
        start = end + 12;
    }
}

fn container(magic: &[u8], version: usize, sections: &[Vec<u8>]) -> Vec<u8> {
    let mut file = [magic, &word(version), &word(sections.len())].concat();
    for (id, data) in (1..).zip(sections) {
        file.extend([word(id), bytes([data.len() as u64])].concat());
        file.extend_from_slice(data);
    }
    file
}

fn word(number: usize) -> Vec<u8> {
    (number as u32).to_le_bytes().into()
}

fn bytes(limbs: impl AsRef<[u64]>) -> Vec<u8> {
    limbs.as_ref().iter().flat_map(|limb| limb.to_le_bytes()).collect()
}

fn prime<M: Modulus>() -> Vec<u8> {
    [word(size_of::<Fp<M>>()), bytes(Fp::<M>::MODULUS)].concat()
}

fn radix<M: Modulus>() -> Fp<M> {
    Fp::from(2).pow([8 * size_of::<Fp<M>>() as u64])
}

fn montgomery<M: Modulus>(value: Fp<M>) -> Vec<u8> {
    bytes((value * radix()).to_limbs())
}

/// A point as a key has it.
pub fn stored<C: Curve>(point: Affine<C>) -> Vec<u8> {
    let (x, y) = point.coordinates().unwrap_or_default();
    [x, y].iter().flat_map(|value| (0..C::Base::DEGREE).flat_map(|at| montgomery(*value.coefficient_ref(at)))).collect()
}

/// Lagrange's basis at `tau`, on the roots of unity that come from 5.
fn lagrange<M: Modulus>(len: usize, tau: Fp<M>) -> Vec<Fp<M>> {
    let root = Fp::<M>::from(5).pow((-Fp::<M>::from(len as u64).inverse().unwrap()).to_limbs());
    let roots = || std::iter::successors(Some(Fp::ONE), move |&power| Some(power * root)).take(len);
    let mut inverses = Vec::from_iter(roots().map(|power| (tau - power) * Fp::from(len as u64)));
    Fp::invert_all(&mut inverses);
    let vanishing = tau.pow([len as u64]) - Fp::ONE;
    roots().zip(inverses).map(|(power, inverse)| vanishing * power * inverse).collect()
}

/// The generator times each scalar. Many go by a table for each byte.
fn multiples<C: Curve>(scalars: &[Fp<C::Order>]) -> Vec<u8> {
    let mut sums = vec![Projective::<C>::identity(); scalars.len()];
    if scalars.len() < 64 {
        sums.iter_mut().zip(scalars).for_each(|(sum, &scalar)| *sum = Affine::generator() * scalar);
    } else {
        let (digits, mut base) =
            (Vec::from_iter(scalars.iter().map(|scalar| scalar.to_le_bytes())), Projective::<C>::generator());
        for byte in 0..32 {
            let table =
                Vec::from_iter(std::iter::successors(Some(Projective::identity()), |&sum| Some(sum + base)).take(257));
            let points = Projective::batch_to_affine(&table).unwrap();
            sums.iter_mut().zip(&digits).for_each(|(sum, digits)| *sum += points[usize::from(digits.as_ref()[byte])]);
            base = table[256];
        }
    }
    Projective::batch_to_affine(&sums).unwrap().into_iter().flat_map(stored).collect()
}
