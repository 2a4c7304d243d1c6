//! `Matrix`: its operations, their shapes, and what they may allocate.

use anylane::prelude::*;
use anylane::tensor::{Matrix, MatrixElement};

use crate::support::{Executor, assert_refused, assert_same};

fn operations_in<T: MatrixElement + From<i16> + std::fmt::Debug>(session: &Session) -> Result<()> {
    let matrix = |values: &[i16], shape: &[usize]| {
        Matrix::upload(session, &values.iter().map(|&value| T::from(value)).collect::<Vec<_>>(), shape)
    };
    let holds = |matrix: &Matrix<T>, shape: &[usize], values: &[i16]| {
        assert_eq!(matrix.shape(), shape);
        matrix.to_vec().map(|found| assert_same(&found, values.iter().map(|&value| T::from(value))))
    };
    let (mut a, b, v) =
        (matrix(&[1, 2, 3, 4, 5, 6], &[2, 3])?, matrix(&[1, 0, -1, 2, 3, 1], &[3, 2])?, matrix(&[2, -1, 1], &[3])?);
    assert_eq!([a.ndims(), a.size(), a.dim(0), a.dim(1), a.dim(2), v.ndims(), v.dim(1)], [2, 6, 2, 3, 0, 1, 0]);
    holds(&(&a + &a)?, &[2, 3], &[2, 4, 6, 8, 10, 12])?;
    holds(&(&a * &b)?, &[2, 2], &[8, 7, 17, 16])?;
    holds(&(&a * &v)?, &[2], &[3, 9])?;
    holds(&(&v * T::from(3))?, &[3], &[6, -3, 3])?;
    assert_eq!(v.dot(&v)?, T::from(6));

    let [mut wide, mut square, mut pair, mut one] =
        [&[2, 3][..], &[2, 2], &[2], &[1]].map(|shape| Matrix::<T>::allocate(session, shape).unwrap());
    holds(&square, &[2, 2], &[0; 4])?;
    let before = session.stats().allocations();
    a.scale_into(T::from(-1), &mut wide)?;
    holds(&wide, &[2, 3], &[-1, -2, -3, -4, -5, -6])?;
    a.scale_in_place(T::from(2))?;
    a.add_into(&a, &mut wide)?;
    holds(&wide, &[2, 3], &[4, 8, 12, 16, 20, 24])?;
    a.copy_from_host(&[0, 1, 0, 0, 0, 1].map(T::from))?;
    a.matmul_into(&b, &mut square)?;
    holds(&square, &[2, 2], &[-1, 2, 3, 1])?;
    a.matvec_into(&v, &mut pair)?;
    v.dot_into(&v, &mut one)?;
    let mut found = [T::from(0); 3];
    pair.copy_to_host(&mut found[..2]).and(one.copy_to_host(&mut found[2..]))?;
    assert_eq!((found, session.stats().allocations()), ([-1, 1, 6].map(T::from), before));

    let long: Vec<i16> = (0..3000).map(|index| index % 5 - 2).collect();
    let long = matrix(&long, &[3000])?;
    assert_eq!(long.dot(&long)?, T::from(6000));
    Ok(())
}

fn operations(executor: &Executor) -> Result<()> {
    operations_in::<f32>(executor)?;
    if executor.has_f64() {
        operations_in::<f64>(executor)?;
    }
    Ok(())
}

fn wrong_calls(executor: &Executor) -> Result<()> {
    let zeros = |shape: &[usize]| Matrix::<f32>::allocate(executor, shape);
    for shape in [&[][..], &[0], &[2, 0], &[1, 1, 1]] {
        assert_refused(zeros(shape), -1, &["allocate: the shape", "one or two positive"]);
    }
    for shape in [&[1 << 31][..], &[1 << 16, 1 << 15], &[usize::MAX, 2]] {
        assert_refused(zeros(shape), -2, &["2147483647"]);
    }
    assert_refused(&zeros(&[1 << 16, 1])? * &zeros(&[1, 1 << 16])?, -2, &["matmul", "2147483647"]);
    assert_refused(Matrix::upload(executor, &[0f32; 3], &[2, 2]), -1, &["upload", "[2, 2]"]);

    let (mut a, v) = (zeros(&[2, 3])?, zeros(&[6])?);
    assert_refused(&a + &v, -1, &["add: [2, 3] and [6]"]);
    assert_refused(&a * &a, -1, &["matmul: [2, 3] and [2, 3]"]);
    assert_refused(&a * &v, -1, &["matvec"]);
    assert_refused(a.dot(&a), -1, &["dot", "vectors"]);
    assert_refused(v.scale_into(2.0, &mut a), -1, &["scale: the result is [6], and the output [2, 3]"]);
    assert_refused(a.copy_from_host(&[0.0; 5]), -1, &["copy_from_host", "6", "5"]);

    let mut foreign = Matrix::<f32>::allocate(&executor.reopen()?, &[6])?;
    assert_refused(&v + &foreign, -3, &["add"]);
    assert_refused(v.add_into(&v, &mut foreign), -3, &["add"]);
    Ok(())
}

fn it_outlives_its_session_on_another_thread(executor: &Executor) -> Result<()> {
    let session = executor.reopen()?;
    let matrix = Matrix::upload(&session, &[1.0f32, 2.0], &[2])?;
    session.close()?;
    assert_eq!(std::thread::spawn(move || matrix.dot(&matrix)).join().unwrap()?, 5.0);
    Ok(())
}

everywhere!(operations, wrong_calls, it_outlives_its_session_on_another_thread);
