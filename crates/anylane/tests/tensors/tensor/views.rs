//! Views, joins, gathers, and tensors that move.

use anylane::nn;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::twin::Twin;
use super::types;
use crate::support::{Executor, Random, assert_refused};

with_tensors!(chains_of_views, joins_and_gathers, larger_than_a_binding);

fn with(index: &[usize], axis: usize, place: usize) -> Vec<usize> {
    [&index[..axis], &[place], &index[axis + 1..]].concat()
}

/// One random view of both.
fn step(random: &mut Random, tensor: &Tensor, twin: &Twin) -> Result<(Tensor, Twin)> {
    let (axis, other) = (random.below(twin.shape.len()), random.below(twin.shape.len()));
    let (size, from_end) = (twin.shape[axis], axis as isize - twin.shape.len() as isize);
    let along = |len, place: &dyn Fn(usize) -> usize| {
        Twin::new(&with(&twin.shape, axis, len), |index| twin.at(&with(index, axis, place(index[axis]))))
    };
    Ok(match random.below(5) {
        0 => {
            let swapped = |index: &[usize]| with(&with(index, axis, index[other]), other, index[axis]);
            (
                tensor.transpose(from_end, other as isize)?,
                Twin::new(&swapped(&twin.shape), |index| twin.at(&swapped(index))),
            )
        }
        1 => {
            let start = random.below(size / 2 + 1);
            (tensor.slice(from_end, start..)?, along(size - start, &|place| start + place))
        }
        2 => (tensor.step_by(from_end, -2)?, along(size.div_ceil(2), &|place| size - 1 - 2 * place)),
        3 => {
            let shape = [&[2], &twin.shape[..]].concat();
            (tensor.broadcast_to(&shape)?, Twin::new(&shape, |index| twin.at(index)))
        }
        _ => {
            let shape = vec![twin.shape[..axis].iter().product(), twin.shape[axis..].iter().product()];
            (tensor.reshape(&shape)?, Twin { shape, values: twin.values.clone() })
        }
    })
}

fn chains_of_views(session: &Executor) -> Result<()> {
    let mut random = Random::new(3);
    for dtype in (0..4).flat_map(|round| types(session, round)) {
        let mut twin = Twin::random(&mut random, &[4, 19, 21], dtype, -99.0..99.0);
        let mut tensor = twin.tensor(session, dtype);
        for _ in 0..5 {
            (tensor, twin) = step(&mut random, &tensor, &twin)?;
            twin.assert_is(&tensor, dtype);
        }
        twin.assert_is(&tensor.to_session(&Session::on(&Device::cpu())?)?.to_session(session)?, dtype);
    }
    Ok(())
}

fn joins_and_gathers(session: &Executor) -> Result<()> {
    let mut random = Random::new(4);
    for (axis, dtype) in (0..3).flat_map(|axis| types(session, axis).into_iter().map(move |dtype| (axis, dtype))) {
        let (whole, at) = (Twin::random(&mut random, &[5, 7, 3], dtype, -99.0..99.0), axis as isize);
        let ([plain, view], size) = (whole.forms(session, dtype), whole.shape[axis]);
        whole.assert_is(
            &Tensor::concat(&[plain.slice(at, ..1)?, plain.slice(at, 1..1)?, view.slice(at, 1..)?], at)?,
            dtype,
        );

        let picks = [2, -1, 0, 2];
        let picked = |index: &[usize]| whole.at(&with(index, axis, (picks[index[axis]] + size as i64) as usize % size));
        Twin::new(&with(&whole.shape, axis, 4), picked)
            .assert_is(&view.gather(&Tensor::from_slice(session, &picks, &[4])?, at)?, dtype);
        let each = Twin::random(&mut random, &[2, 6, 3], DType::U32, 0.0..3.0);
        let expected = Twin::new(&each.shape, |index| whole.at(&with(index, axis, each.at(index) as usize)));
        expected.assert_is(&plain.gather_elements(&each.view(session, DType::U32), at)?, dtype);
    }
    Ok(())
}

/// On a device that binds 16 KiB and dispatches three workgroups at once.
fn larger_than_a_binding(executor: &Executor) -> Result<()> {
    let (session, mut random) = (executor.shrunk(16 << 10, 3)?, Random::new(5));
    let x = Twin::random(&mut random, &[301, 77], DType::I32, -9.0..9.0);
    let (floats, bytes) = (x.tensor(&session, DType::F32), x.view(&session, DType::I8));
    x.map(|x| 2.0 * x).assert_is(&(&floats + &bytes.cast(DType::F32)?)?, DType::F32);
    x.assert_is(&bytes, DType::I8);
    Twin::new(&[77], |index| (0..301).map(|row| x.at(&[row, index[0]])).sum())
        .assert_is(&floats.sum(&[0])?, DType::F32);
    Twin::new(&[], |_| x.values.iter().sum()).assert_is(&floats.sum_all()?, DType::F32);
    let rows = floats.gather(&Tensor::from_slice(&session, &[300u32, 0, 150], &[3])?, 0)?;
    Twin::new(&[3, 77], |index| x.at(&[[300, 0, 150][index[0]], index[1]])).assert_is(&rows, DType::F32);
    Twin::new(&[301], |_| 1.0).assert_near(&nn::softmax(&floats, 1)?.sum(&[1])?, DType::F32, 16.0, "softmax");
    Ok(())
}

#[test]
fn a_view_copies_nothing_and_outlives_a_write() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let mut x = Tensor::from_slice(&session, &[1f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let (before, view) =
        (session.stats().allocations(), x.reshape(&[1, 2, 2])?.permute(&[2, 0, 1])?.squeeze(1)?.slice(0, 1..)?);
    assert_eq!((session.stats().allocations(), view.is_contiguous()), (before, false));
    x.clone().matmul_into(&x.clone(), &mut x)?;
    assert_eq!((x.to_vec::<f32>()?, view.to_vec::<f32>()?), (vec![7.0, 10.0, 15.0, 22.0], vec![2.0, 4.0]));
    Ok(())
}

#[test]
fn wrong_axes_and_indices_are_named() -> Result<()> {
    let session = Session::on(&Device::cpu())?;
    let x = Tensor::zeros(&session, &[2, 3], DType::F32)?;
    assert_refused(x.reshape(&[4]), -1, &["[4]", "6"]);
    assert_refused(x.permute(&[0, -2]), -1, &["twice"]);
    assert_refused(x.slice(1, 2..4), -1, &["2..4", "[2, 3]"]);
    assert_refused(x.sum(&[2]), -1, &["axis 2"]);
    assert_refused(x.broadcast_to(&[2, 6]), -1, &["[2, 6]"]);
    assert_refused(Tensor::concat(&[&x, &x.transpose(0, 1)?], 0), -1, &["[3, 2]"]);
    assert_refused(x.gather(&Tensor::from_slice(&session, &[0, -3], &[2])?, 0), -1, &["index 1", "-3"]);
    assert_refused(x.gather(&x, 0), -1, &["integers"]);
    assert_refused(x.transpose(0, 1)?.as_buffer::<f32>().map(drop), -1, &["contiguous"]);
    Ok(())
}

#[cfg(feature = "ndarray-0_17")]
#[test]
fn arrays_of_ndarray_go_both_ways() -> Result<()> {
    let array = ndarray::arr2(&[[1, 2, 3], [4, 5, 6]]);
    let tensor = Tensor::from_ndarray(&Session::on(&Device::cpu())?, &array.t())?;
    assert_eq!((tensor.shape(), tensor.to_vec::<i32>()?), (&[3, 2][..], vec![1, 4, 2, 5, 3, 6]));
    assert_eq!(tensor.transpose(0, 1)?.to_ndarray::<i32>()?, array.into_dyn());
    Ok(())
}
