//! Small jobs that go through the unsafe code which Miri can run: buffers, launches, the interpreter, tensors' bodies,
//! and the casts of other libraries' types. Machine code, assembly, blst and drivers are valgrind's to check.

use anylane::fhe::Ntt;
use anylane::kernel::{Function, Grid, Input, Input2d, Kernel, Output, Struct, Val, when};
use anylane::nn;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::zk::{self, Fft, Transform};
use ark_ec::{AffineRepr, CurveGroup};

anylane::prime_field!(pub Goldilocks, modulus = "0xffffffff00000001", generator = 7);

#[derive(Clone, Copy, Debug, PartialEq, Struct)]
struct Padded {
    flag: bool,
    wide: u64,
    narrow: [u8; 3],
}

fn closures(session: &Session) -> Result<()> {
    let step = Function::map_with(|by: Val<u64>, old: Val<Padded>| PaddedFields {
        flag: !old.flag,
        wide: old.wide + by,
        ..*old
    });
    let (old, new) = (Padded { flag: false, wide: 1, narrow: [7; 3] }, Padded { flag: true, wide: 3, narrow: [7; 3] });
    assert_eq!(step.run_with(session, &[old; 5], &2)?, [new; 5]);
    assert_eq!(step.run_with(session, &Buffer::from_slice(session, &[old; 70])?, &2)?.to_vec()?, [new; 70]);
    assert_eq!(step.run_with(session, &[old; 0], &2)?, []);

    let slope = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<i32>| image.at(x + 1, y) - image.at(x, y));
    assert_eq!(slope.run(session, Grid::new(&[1, 4, 2, 9], 2))?, [3, -4, 7, -9]);
    let round = Function::map(|x: Val<Goldilocks>| x * x + x);
    assert_eq!(round.run(session, &[Goldilocks::from(5)])?, [Goldilocks::from(30)]);
    Ok(())
}

fn workgroups(session: &Session) -> Result<()> {
    let sum = Kernel::new(4, |group, (values, total): (Input<u32>, Output<u32>)| {
        let (local, partial) = (group.local_index(), group.shared::<u32>(4));
        partial.write(local, values.read_or_zero(group.global_index()));
        group.barrier();
        when(local.lt(2), || total.fetch_add(0, partial.read(local) + partial.read(local + 2)));
    });
    let mut total = [0];
    sum.launch(session, 3, (&Vec::from_iter(1..=10), &mut total))?;
    assert_eq!(total, [55]);
    Ok(())
}

fn tensors(session: &Session) -> Result<()> {
    let x = Tensor::arange(session, 0f32, 6.0, 1.0)?.reshape(&[2, 3])?;
    assert_eq!(x.matmul(&x.transpose(0, 1)?)?.to_vec::<f32>()?, [5.0, 14.0, 14.0, 50.0]);
    let bytes = x.cast(DType::U8)?;
    assert_eq!(bytes.matmul(&bytes.transpose(0, 1)?)?.to_vec::<i32>()?, [5, 14, 14, 50]);
    let rows = Tensor::concat(&[&x, &x], 0)?.gather(&Tensor::from_slice(session, &[3i64, 0], &[2])?, 0)?;
    assert_eq!(rows.sum(&[1])?.to_vec::<f32>()?, [12.0, 3.0]);
    let ones = Tensor::ones(session, &[2, 2], DType::F32)?;
    assert_eq!(nn::softmax(&ones, -1)?.to_vec::<f32>()?, [0.5; 4]);
    assert_eq!(nn::attention(&ones, &ones, &ones, None)?.to_vec::<f32>()?, [1.0; 4]);
    Ok(())
}

fn cryptography(session: &Session) -> Result<()> {
    use ark_bn254::{Fr, G1Affine};
    let mut values = [Fr::from(1); 8];
    Fft::new(session, 8)?.run(&mut values, &Transform::forward())?;
    assert_eq!(values[..2], [8, 0].map(Fr::from));
    let point = G1Affine::generator();
    assert_eq!(zk::msm(session, &[point; 2], &[1, 2].map(Fr::from))?, (point + point + point).into_affine());
    assert_eq!(Ntt::new(session, 4, 17)?.multiply(&[0, 0, 1, 0], &[0, 0, 0, 1])?, [0, 16, 0, 0]);
    Ok(())
}

fn main() -> Result<()> {
    let cpu = |threads| Session::builder().device(&Device::cpu()).threads(threads).open();
    let (one, two, simulator) = (cpu(1)?, cpu(2)?, Session::builder().backend(Backend::Simulator).open()?);
    for session in [&one, &two, &simulator] {
        closures(session).and_then(|()| workgroups(session))?;
    }
    tensors(&two).and_then(|()| cryptography(&one))
}
