//! What `anylane-build` makes, loaded as `program!` loads it. `.ci/outside` tests the two through Cargo.

mod appended;

use anylane::__private::Embedded;
use anylane::curve::bls12_381::{Fr, G1Affine};
use anylane::kernel::{Function, Grid, Input, Input2d, Kernel, Output, Target, Val};
use anylane::prelude::*;
use anylane::zk::{FftKernel, Foreign, MultiexpKernel};
use anylane_build::{SourceBuilder, build};
use anylane_runtime::internal::UntypedKernel;
use anylane_runtime::internal::bundle::{Bundle, Entry};
use ark_poly::{EvaluationDomain, Radix2EvaluationDomain};
use blstrs::Scalar;
use ff::{Field, PrimeField};

use crate::support::{Executor, assert_refused, skip};

on!(an_fft_of_an_ff_field: haswell, neon, simulator, webgpu, opencl, cuda, rocm);
on!(an_msm_of_another_librarys_points: haswell, neon, simulator);
on!(traced_kernels: serial, skylake, simulator, webgpu, webgpu_core, opencl, cuda, rocm);
on!(what_was_printed_is_what_runs: webgpu, opencl, cuda);
on!(a_fatbin_is_the_same_each_time_and_ptx_stands_behind_it: cuda);

#[allow(unsafe_code)]
fn embed(bytes: Vec<u8>) -> &'static Embedded {
    // SAFETY: the build wrote them, and what a test has changed is refused or only computes other values.
    Box::leak(Box::new(unsafe { Embedded::new(bytes.leak()) }))
}

fn embedded(source: &SourceBuilder) -> Result<&'static Embedded> {
    Ok(embed(build(source, None)?.bytes))
}

fn an_fft_of_an_ff_field(executor: &Executor) -> Result<()> {
    let program = embedded(&SourceBuilder::new().add_fft::<Scalar>())?.open(&**executor)?;
    let mut kernel = FftKernel::<Scalar>::create(vec![program.clone()])?;
    let (log_lens, omega) = ([0, 7, 3], |log_len: u32| Scalar::ROOT_OF_UNITY.pow([1 << (32 - log_len)]));
    let mut all = log_lens.map(|log_len| (0..1 << log_len).map(|n| -Scalar::from(n + 2).pow([77])).collect::<Vec<_>>());
    let to_ark = |values: &Vec<Scalar>| -> Vec<ark_bls12_381::Fr> {
        values.iter().map(|value| ark_ff::PrimeField::from_le_bytes_mod_order(&value.to_repr())).collect()
    };
    let expected = all
        .each_ref()
        .map(|values| Radix2EvaluationDomain::<ark_bls12_381::Fr>::new(values.len()).unwrap().fft(&to_ark(values)));
    let mut inputs = all.each_mut().map(|values| &mut values[..]);
    assert_refused(kernel.radix_fft_many(&mut inputs, &[0, 7, 4].map(omega), &log_lens), -1, &["index 2", "order 8"]);
    assert_refused(kernel.radix_fft_many(&mut inputs, &[0, 7, 4].map(omega), &[0, 7, 4]), -1, &["index 2", "8 values"]);
    assert_refused(kernel.radix_fft_many(&mut inputs, &[Scalar::ONE], &log_lens), -1, &["3 inputs and 1 roots"]);
    assert_refused(kernel.radix_fft(inputs[0], &Scalar::ONE, u32::MAX), -1, &["up to 2^32"]);
    kernel.radix_fft_many(&mut inputs, &log_lens.map(omega), &log_lens)?;
    assert_eq!(all.each_ref().map(to_ark), expected);

    // The kernels go by the modulus, so another type for the field finds them, and another field does not.
    let mut values = [Fr::ONE; 2];
    FftKernel::<Fr>::create(vec![program.clone()])?.radix_fft(&mut values, &-Fr::ONE, 1)?;
    assert_eq!(values, [Fr::from(2), Fr::ZERO]);
    assert_refused(FftKernel::<Foreign<ark_bn254::Fr>>::create(vec![program.clone()]), -1, &["bn254", "add_fft"]);
    assert_refused(
        FftKernel::<Fr>::create_with_abort(vec![program], || true)?.radix_fft(&mut values, &-Fr::ONE, 1),
        -7,
        &[],
    );
    assert_refused(FftKernel::<Fr>::create(Vec::new()), -5, &["no device"]);
    Ok(())
}

fn an_msm_of_another_librarys_points(executor: &Executor) -> Result<()> {
    use pasta_curves::group::CurveAffine;
    let program = embedded(&SourceBuilder::new().add_multiexp::<G1Affine>())?.open(&**executor)?;
    let multiple = |n: u64| blstrs::G1Affine::from(blstrs::G1Affine::generator() * Scalar::from(n));
    let (bases, scalars) = ([2, 3, 5, 7, 11].map(multiple), [100, 10, 1].map(Scalar::from));
    let mut kernel = MultiexpKernel::create(vec![program.clone()])?;
    assert_eq!(kernel.multiexp(&bases, &scalars, 1)?, multiple(357));
    assert_refused(kernel.multiexp(&bases, &scalars, 3), -1, &["5 bases", "skip 3", "take 3"]);
    assert_refused(kernel.multiexp(&bases, &scalars, usize::MAX), -1, &["5 bases"]);
    assert_refused(
        MultiexpKernel::<blstrs::G2Affine>::create(vec![program.clone()]),
        -1,
        &["G2Affine", "add_multiexp"],
    );
    assert_refused(MultiexpKernel::create_with_abort(vec![program], || true)?.multiexp(&bases, &scalars, 0), -7, &[]);
    Ok(())
}

type Sums = Kernel<(Input<u64>, Output<u64>), u64>;

fn kernels() -> SourceBuilder {
    let sums = Sums::with_config(2, |offset, group, (values, sums)| {
        let own = values.read(group.global_index());
        sums.write(group.global_index(), own + group.shuffle_xor(own, 1) + offset);
    });
    let left = Function::for_each_xy(|_: Val<()>, x, y, image: Input2d<i32>| image.at(x - 1, y));
    let product = Function::map(|(x, y): (Val<Fr>, Val<Fr>)| x * y);
    SourceBuilder::new().add_kernel("sums", &sums).add_kernel("left", &left).add_kernel("product", &product)
}

fn traced_kernels(executor: &Executor) -> Result<()> {
    let program = embedded(&kernels())?.open(&**executor)?;
    let mut sums = [0; 4];
    program.kernel::<Sums>("sums")?.launch_with(executor, 2, (&[1, 2, 3, 1 << 40], &mut sums), &10)?;
    assert_eq!(sums, [13, 13, (1 << 40) + 13, (1 << 40) + 13]);
    let left: Function<Grid<i32>, i32> = program.kernel("left")?;
    assert_eq!(left.run(executor, Grid::new(&[1, 2, 3, 4], 2))?, [0, 1, 0, 3]);
    let product: Function<(Fr, Fr), Fr> = program.kernel("product")?;
    assert_eq!(product.run(executor, (&[-Fr::from(6)], &[-Fr::from(7)]))?, [Fr::from(42)]);
    assert_refused(product.run(executor, (&[Fr::ONE], &[Fr::ONE; 2])), -1, &["input 2 has 2"]);

    assert_refused(program.kernel::<Sums>("sum"), -1, &["\"sum\"", "[\"left\", \"product\", \"sums\"]"]);
    assert_refused(program.kernel::<Kernel<(Input<u64>, Output<u64>), u32>>("sums"), -1, &["other types"]);
    assert_refused(program.kernel::<Kernel<(Output<u64>, Input<u64>), u64>>("sums"), -1, &["other types"]);
    assert_refused(program.kernel::<Function<i32, i32>>("left"), -1, &["other types"]);
    type Other = anylane::curve::pallas::Fr;
    assert_refused(program.kernel::<Function<(Other, Other), Other>>("product"), -1, &["other types"]);
    Ok(())
}

fn what_was_printed_is_what_runs(executor: &Executor) -> Result<()> {
    // No other test has this field, whose kernels are spoilt for the whole process.
    anylane::prime_field!(Small, modulus = "0x3a00000000000001", generator = 3);
    let mut bundle = Bundle::from_bytes(&build(&SourceBuilder::new().add_fft::<Small>(), None)?.bytes)?;
    // Each pass keeps what was traced, and is given the text of a pass that writes nothing.
    for Entry { program, forms, .. } in bundle.built_in.values_mut() {
        let mut idle = program.clone();
        idle.body.instructions.clear();
        let text = |target| UntypedKernel::new(Ok(idle.clone())).source(target);
        forms.ptx.as_mut().unwrap().text = text(Target::Ptx)?;
        forms.opencl.as_mut().unwrap().text = text(Target::OpenCl)?;
        forms.wgsl.as_mut().unwrap().source = text(Target::Wgsl)?;
    }
    let transformed = |session: &Session| {
        let mut values = [Small::ONE; 2];
        anylane::zk::Fft::new(session, 2)?.forward(&mut values).map(|()| values)
    };
    assert_eq!(transformed(executor)?, [Small::from(2), Small::ZERO]);
    assert_eq!(transformed(embed(bundle.to_bytes()?).open(&executor.reopen()?)?.session())?, [Small::ONE; 2]);
    assert_eq!(transformed(executor)?, [Small::ONE; 2], "the cache serves every session");
    Ok(())
}

fn a_fatbin_is_the_same_each_time_and_ptx_stands_behind_it(executor: &Executor) -> Result<()> {
    let source = || SourceBuilder::new().add_kernel("double", &Function::map(|x: Val<u32>| x * 2));
    let [first, second] = [(); 2].map(|()| build(&source(), Some(tempfile::tempdir().unwrap().path())).unwrap());
    assert!(first.bytes == second.bytes && first.warnings.is_empty(), "{:?}", first.warnings);
    match &Bundle::from_bytes(&first.bytes)?.named["double"].forms.fatbin {
        Some(fatbin) => assert_eq!(fatbin[..4], 0xba55_ed50u32.to_le_bytes()),
        None => skip("ptxas", "NVIDIA's assembler was not found"),
    }
    let double: Function<u32, u32> = embed(first.bytes).open(&**executor)?.kernel("double")?;
    double.run(executor, &[21]).map(|doubled| assert_eq!(doubled, [42]))
}

#[test]
fn what_is_wrong_fails_the_build() {
    let refused = |source: SourceBuilder, words| assert_refused(build(&source, None), -1, words);
    refused(SourceBuilder::new().add_fft::<anylane::curve::bn254::Fq>(), &["add_fft", "no roots of unity"]);
    let diverges = Kernel::new(2, |group, _: Output<u32>| {
        anylane::kernel::when(group.local_index().eq(0), || group.barrier());
    });
    refused(SourceBuilder::new().add_kernel("wait", &diverges), &["add_kernel", "\"wait\"", "built/mod.rs", "barrier"]);
    refused(kernels().add_kernel("left", &Function::map(|x: Val<u32>| x)), &["two kernels", "\"left\""]);
    refused(SourceBuilder::new().add_field_as::<Fr>("F; int"), &["\"F; int\" is not a name"]);
    refused(
        SourceBuilder::new().add_field_as::<Fr>("F").add_field_as::<anylane::curve::bn254::Fr>("F"),
        &["two types"],
    );
    refused(SourceBuilder::new().append_source("\n\0"), &["source 1", "NUL in line 2"]);

    let bytes = build(&kernels(), None).unwrap().bytes;
    assert_eq!(bytes, build(&kernels(), None).unwrap().bytes);
    assert_refused(embed(bytes[..bytes.len() / 2].into()).open(&Device::cpu()), -11, &["damaged"]);
    assert_refused(embed(bytes[1..].into()).open(&Device::cpu()), -11, &["another version"]);
}
