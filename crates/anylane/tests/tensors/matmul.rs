//! Tensors and their products, against a triple loop. Small whole numbers keep every sum exact.

use anylane::prelude::*;
use anylane::tensor::{DType, Gemm, Tensor, TensorElement};

use crate::support::{Executor, Random, assert_refused, assert_same};

struct Plain {
    shape: Vec<usize>,
    values: Vec<i16>,
}

impl Plain {
    fn random(shape: &[usize], seed: u64) -> Self {
        let mut random = Random::new(seed);
        Self {
            shape: shape.into(),
            values: (0..shape.iter().product()).map(|_: usize| random.below(9) as i16 - 4).collect(),
        }
    }

    fn tensor<T: TensorElement + From<i16>>(&self, session: &Session) -> Result<Tensor> {
        Tensor::from_slice(session, &self.values.iter().map(|&value| T::from(value)).collect::<Vec<_>>(), &self.shape)
    }

    /// The element at the last axes of `index`, broadcasting those of size 1.
    fn at(&self, batch: &[usize], [row, column]: [usize; 2], transposed: bool) -> i16 {
        let last = if transposed { [column, row] } else { [row, column] };
        let index = batch[batch.len() + 2 - self.shape.len()..].iter().chain(&last);
        self.values[index.zip(&self.shape).fold(0, |flat, (&index, &size)| flat * size + index % size)]
    }
}

fn check<T: TensorElement + From<i16> + PartialEq + std::fmt::Debug>(
    session: &Session,
    [batch_a, batch_b, batch]: [&[usize]; 3],
    [m, n, k]: [usize; 3],
    [transpose_a, transpose_b]: [bool; 2],
) -> Result<()> {
    let a = Plain::random(&[batch_a, &if transpose_a { [k, m] } else { [m, k] }].concat(), 1);
    let b = Plain::random(&[batch_b, &if transpose_b { [n, k] } else { [k, n] }].concat(), 2);
    let c = Plain::random(&[batch, &[m, n]].concat(), 3);
    let mut result = c.tensor::<T>(session)?;
    let options = Gemm::new().alpha(2.0).beta(-3.0).transpose_a(transpose_a).transpose_b(transpose_b);
    a.tensor::<T>(session)?.gemm(&b.tensor::<T>(session)?, &mut result, options)?;

    let expected = c.values.iter().enumerate().map(|(flat, old)| {
        let index: Vec<usize> = (0..batch.len())
            .map(|axis| flat / (m * n) / batch[axis + 1..].iter().product::<usize>() % batch[axis])
            .collect();
        let sum: i16 = (0..k)
            .map(|term| a.at(&index, [flat / n % m, term], transpose_a) * b.at(&index, [term, flat % n], transpose_b))
            .sum();
        T::from(2 * sum - 3 * old)
    });
    assert_same(&result.to_vec::<T>()?, expected);
    Ok(())
}

const TRANSPOSES: [[bool; 2]; 4] = [[false, false], [true, false], [false, true], [true, true]];

fn sizes_and_transposes(executor: &Executor) -> Result<()> {
    for sizes in [
        [1, 1, 1],
        [3, 5, 2],
        [1, 70, 33],
        [70, 1, 33],
        [8, 8, 1],
        [64, 64, 16],
        [65, 130, 35],
        [9, 9, 0],
        [2, 3, 0],
        [0, 4, 4],
    ] {
        for transposes in TRANSPOSES {
            check::<f32>(executor, [&[]; 3], sizes, transposes)?;
        }
        if executor.has_f64() {
            check::<f64>(executor, [&[]; 3], sizes, [true, false])?;
        }
    }
    check::<f32>(executor, [&[]; 3], [1, 2, 70_000], [false; 2])
}

fn batches(executor: &Executor) -> Result<()> {
    let cases: [[&[usize]; 3]; 5] = [
        [&[3], &[3], &[3]],
        [&[2, 3], &[], &[2, 3]],
        [&[1], &[4], &[4]],
        [&[2, 1, 2], &[3, 1], &[2, 3, 2]],
        [&[0], &[1], &[0]],
    ];
    for batches in cases {
        check::<f32>(executor, batches, [3, 2, 5], [false, true])?;
        check::<f32>(executor, batches, [9, 10, 3], [true, false])?;
    }
    check::<f32>(executor, [&[81_920]; 3], [2, 2, 2], [false; 2])
}

everywhere!(sizes_and_transposes, batches, shapes_as_numpy_has_them, outputs_are_reused_and_never_shared, wrong_calls);

fn without_the_vendors_library(executor: &Executor) -> Result<()> {
    let session = executor.builder().blas(anylane::Blas::Off).open()?;
    for (sizes, transposes) in [[3, 5, 2], [65, 130, 35], [2, 3, 700], [9, 9, 0]].into_iter().zip(TRANSPOSES) {
        check::<f32>(&session, [&[2], &[], &[2]], sizes, transposes)?;
        check::<f64>(&session, [&[]; 3], sizes, transposes)?;
    }
    assert_eq!(session.stats().launches_on(anylane::Executor::Device), 8);
    Ok(())
}
on!(without_the_vendors_library: cuda);

/// Enough of them that the large tiles are chosen, with ragged edges on all three axes.
fn large_tiles(executor: &Executor) -> Result<()> {
    let session = executor.builder().blas(anylane::Blas::Off).open()?;
    check::<f32>(&session, [&[24], &[], &[24]], [200, 197, 19], [false, false])?;
    if executor.has_f64() { check::<f64>(&session, [&[], &[96], &[96]], [70, 67, 9], [true, true]) } else { Ok(()) }
}
on!(large_tiles: simulator, cuda; slow: webgpu, opencl);

fn a_zero_alpha_keeps_a_nan(executor: &Executor) -> Result<()> {
    let (a, mut c) =
        (Tensor::from_slice(executor, &[f32::NAN], &[1, 1])?, Tensor::zeros(executor, &[1, 1], DType::F32)?);
    a.gemm(&a, &mut c, Gemm::new().alpha(0.0))?;
    assert!(c.to_vec::<f32>()?[0].is_nan());
    Ok(())
}
on!(a_zero_alpha_keeps_a_nan: serial, simulator, opencl, cuda);

fn operands_larger_than_a_binding(executor: &Executor) -> Result<()> {
    let session = executor.shrunk(4096, 256)?;
    for transposes in TRANSPOSES {
        check::<f32>(&session, [&[2], &[], &[2]], [40, 37, 45], transposes)?;
    }
    check::<f32>(&session, [&[]; 3], [2, 1500, 3], [false; 2])?;
    check::<f32>(&executor.shrunk(1 << 20, 7)?, [&[30], &[30], &[30]], [8, 8, 2], [false; 2])
}
on!(operands_larger_than_a_binding: simulator, webgpu, opencl, cuda, rocm);

fn shapes_as_numpy_has_them(executor: &Executor) -> Result<()> {
    let matrix = Tensor::from_slice(executor, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
    let ones = |shape: &[usize]| Tensor::ones(executor, shape, DType::F32);
    let product = |a: &Tensor, b: &Tensor| a.matmul(b).and_then(|c| Ok((c.shape().to_vec(), c.to_vec::<f32>()?)));
    assert_eq!(product(&matrix, &ones(&[3])?)?, (vec![2], vec![6.0, 15.0]));
    assert_eq!(product(&ones(&[2])?, &matrix)?, (vec![3], vec![5.0, 7.0, 9.0]));
    assert_eq!(product(&matrix.reshape(&[6])?, &ones(&[6])?)?, (vec![], vec![21.0]));
    assert_eq!(product(&ones(&[3])?, &matrix.reshape(&[2, 3, 1])?)?, (vec![2, 1], vec![6.0, 15.0]));
    assert_eq!(product(&ones(&[2, 0])?, &ones(&[0, 3])?)?, (vec![2, 3], vec![0.0; 6]));
    Ok(())
}

fn outputs_are_reused_and_never_shared(executor: &Executor) -> Result<()> {
    let a = Tensor::from_slice(executor, &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let mut c = Tensor::from_slice(executor, &[f32::NAN; 4], &[2, 2])?;
    let before = executor.stats().allocations();
    a.matmul_into(&a, &mut c)?;
    assert_eq!((c.to_vec::<f32>()?, executor.stats().allocations()), (vec![7.0, 10.0, 15.0, 22.0], before));

    let mut twin = a.clone();
    a.gemm(&a, &mut twin, Gemm::new().beta(1.0))?;
    assert_eq!((a.to_vec::<f32>()?, twin.to_vec::<f32>()?), (vec![1.0, 2.0, 3.0, 4.0], vec![8.0, 12.0, 18.0, 26.0]));
    Ok(())
}

fn wrong_calls(executor: &Executor) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::zeros(executor, shape, DType::F32);
    let a = zeros(&[2, 3])?;
    assert_refused(a.matmul(&zeros(&[4, 5])?), -1, &["matmul: [2, 3] x [4, 5]: the inner sizes differ"]);
    assert_refused(zeros(&[2, 2, 3])?.matmul(&zeros(&[3, 3, 1])?), -1, &["batch sizes"]);
    assert_refused(a.matmul(&zeros(&[])?), -1, &["scalar"]);
    assert_refused(a.matmul(&Tensor::zeros(executor, &[3, 1], DType::F64)?), -1, &["f32", "f64"]);
    assert_refused(a.matmul_into(&zeros(&[3, 1])?, &mut zeros(&[2])?), -1, &["[2, 1]", "[2]"]);
    assert_refused(a.matmul(&Tensor::zeros(&executor.reopen()?, &[3, 1], DType::F32)?), -3, &["another"]);
    assert_refused(a.to_vec::<f64>(), -1, &["holds f32"]);
    assert_refused(Tensor::from_slice(executor, &[0f32; 5], &[2, 3]), -1, &["[2, 3]", "5"]);
    assert_refused(zeros(&[usize::MAX, 2]), -2, &["shape"]);
    assert_refused(zeros(&[1 << 40, 0])?.matmul(&zeros(&[0, 1 << 40])?), -2, &["shape"]);
    Ok(())
}
