//! Plonky3 with Anylane's DFT: each method beside its own, and a STARK that verifies.

use anylane::zk::{Dft, DftField};
use anylane::{Backend, Device, Session};
use p3_air::{Air, AirBuilder, BaseAir, WindowAccess};
use p3_baby_bear::{BabyBear, Poseidon2BabyBear, default_babybear_poseidon2_16};
use p3_challenger::DuplexChallenger;
use p3_commit::ExtensionMmcs;
use p3_dft::{Layout, Radix2DitParallel, TwoAdicSubgroupDft};
use p3_field::extension::BinomialExtensionField;
use p3_field::{Field, PrimeCharacteristicRing};
use p3_fri::{FriParameters, TwoAdicFriPcs};
use p3_matrix::Matrix;
use p3_matrix::dense::{RowMajorMatrix, RowMajorMatrixViewMut};
use p3_merkle_tree::MerkleTreeMmcs;
use p3_symmetric::{PaddingFreeSponge, TruncatedPermutation};
use p3_uni_stark::{StarkConfig, prove, verify};

fn results<F: DftField>(dft: &impl TwoAdicSubgroupDft<F>, height: usize, width: usize) -> Vec<Vec<F>> {
    let scattered =
        (0..(height * width) as u64).map(|at| F::from_u64(at.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::MAX));
    let (matrix, shift) = (RowMajorMatrix::new(scattered.collect(), width), F::GENERATOR);
    // The coefficient of `X` is in another row in each layout.
    let change = |coefficients: &mut RowMajorMatrixViewMut<'_, F>, layout: Layout| {
        coefficients.row_mut(if layout == Layout::Natural { 1.min(height - 1) } else { height / 2 })[0] += F::ONE;
    };
    let evaluations = [
        dft.dft_batch(matrix.clone()),
        dft.coset_dft_batch(matrix.clone(), shift),
        dft.lde_batch(matrix.clone(), 0),
        dft.coset_lde_batch(matrix.clone(), 2, shift),
        dft.coset_lde_batch_with_transform(matrix.clone(), 1, shift, change),
    ];
    let coefficients = [dft.idft_batch(matrix.clone()), dft.coset_idft_batch(matrix, shift)];
    evaluations.map(Matrix::to_row_major_matrix).into_iter().chain(coefficients).map(|matrix| matrix.values).collect()
}

fn agree<F: DftField>(dft: &Dft<F>, sizes: &[(usize, usize)]) {
    for &(height, width) in sizes {
        assert!(
            results(dft, height, width) == results(&Radix2DitParallel::default(), height, width),
            "{height} x {width}"
        );
    }
}

/// Each row is the one before it, cubed and plus 1.
struct Cubes;

impl<F> BaseAir<F> for Cubes {
    fn width(&self) -> usize {
        7
    }
}

impl<B: AirBuilder> Air<B> for Cubes {
    fn eval(&self, builder: &mut B) {
        let rows = builder.main();
        for (&now, &next) in rows.current_slice().iter().zip(rows.next_slice()) {
            builder.when_transition().assert_eq(now * now * now + B::Expr::ONE, next);
        }
    }
}

fn stark() {
    type Permutation = Poseidon2BabyBear<16>;
    type Packed = <BabyBear as Field>::Packing;
    type Tree = MerkleTreeMmcs<
        Packed,
        Packed,
        PaddingFreeSponge<Permutation, 16, 8, 8>,
        TruncatedPermutation<Permutation, 2, 8, 16>,
        2,
        8,
    >;
    type Challenge = BinomialExtensionField<BabyBear, 4>;
    let permutation = default_babybear_poseidon2_16();
    let tree =
        Tree::new(PaddingFreeSponge::new(permutation.clone()), TruncatedPermutation::new(permutation.clone()), 0);
    let fri = FriParameters {
        num_queries: 20,
        ..FriParameters::new_testing(ExtensionMmcs::<_, Challenge, _>::new(tree.clone()), 0)
    };
    let (commitments, challenger) =
        (TwoAdicFriPcs::new(Dft::<BabyBear>::default(), tree, fri), DuplexChallenger::<_, _, 16, 8>::new(permutation));
    let config = StarkConfig::<_, Challenge, _>::new(commitments, challenger);
    let mut trace = Vec::from_iter((0..7).map(BabyBear::from_u8));
    (0..7 * 1023).for_each(|at| trace.push(trace[at].cube() + BabyBear::ONE));
    let proof = prove(&config, &Cubes, RowMajorMatrix::new(trace, 7), &[]).unwrap();
    verify(&config, &Cubes, &proof, &[]).unwrap();
}

fn main() -> anylane::Result<()> {
    let sizes = [(1, 3), (2, 1), (64, 5), (1024, 1), (512, 7), (4096, 33)];
    agree::<BabyBear>(&Dft::default(), &sizes);
    agree::<p3_koala_bear::KoalaBear>(&Dft::default(), &sizes);
    agree::<p3_goldilocks::Goldilocks>(&Dft::default(), &sizes);
    // This one becomes the first block of its extension.
    agree::<p3_goldilocks::Goldilocks>(&Dft::default(), &[(4, (2 << 20) + 1)]);
    let simulator = Session::on(&Device::new(Backend::Simulator, 0)?)?;
    agree::<BabyBear>(&Dft::new(&simulator), &sizes[..3]);
    agree::<p3_goldilocks::Goldilocks>(&Dft::new(&simulator), &sizes[..3]);
    stark();
    println!("the STARK verifies");
    Ok(())
}
