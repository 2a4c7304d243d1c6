//! Groth16 from circom's files: every back end, keys in pieces, and files that are wrong or hostile.

use anylane::curve::bn254::{Fr, FrModulus, G1, G1Affine, G2, G2Affine};
use anylane::curve::{Affine, Curve, bls12_381};
use anylane::field::Field;
use anylane::groth16::{Proof, ProvingKey, PublicSignals, Witness};
use anylane::prelude::*;
use anylane::zk::Pool;
use ark_bn254::Bn254;

use super::assert_ran_on_its_device;
use crate::circom::{Circuit, section, stored};
use crate::support::{Executor, Random, assert_refused, watched};

on!(proves: serial, haswell, icelake, neon, simulator; slow: webgpu, cuda, opencl);

fn cpu() -> Session {
    Session::on(&Device::cpu()).unwrap()
}

fn files(constraints: usize, public: usize) -> [Vec<u8>; 2] {
    let circuit = Circuit::<FrModulus>::chain(constraints, public, false);
    [circuit.zkey::<G1, G2>(), circuit.wtns()]
}

fn prove(session: &Session, [key, witness]: &[Vec<u8>; 2]) -> Result<(Proof, PublicSignals)> {
    ProvingKey::from_bytes(session, key)?.prove(&Witness::from_bytes(witness)?)
}

/// Whether arkworks' verifier accepts it.
fn is_accepted(key: &[u8], (proof, public): &(Proof, PublicSignals)) -> bool {
    use ark_bn254::{Fq, Fq2};
    let stored = |bytes: &[u8]| {
        Fq::new_unchecked(ark_ff::BigInt(std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))))
    };
    let g1 = |numbers: &[Fq]| ark_bn254::G1Affine::new(numbers[0], numbers[1]);
    let g2 =
        |numbers: &[Fq]| ark_bn254::G2Affine::new(Fq2::new(numbers[0], numbers[1]), Fq2::new(numbers[2], numbers[3]));
    let [header, inputs] =
        [&key[section(key, 2)][84..], &key[section(key, 3)]].map(|bytes| Vec::from_iter(bytes.chunks(32).map(stored)));
    let (alpha_g1, gamma_abc_g1) = (g1(&header), inputs.chunks(2).map(g1).collect());
    let key = ark_groth16::VerifyingKey::<Bn254> {
        alpha_g1,
        beta_g2: g2(&header[4..]),
        gamma_g2: g2(&header[8..]),
        delta_g2: g2(&header[14..]),
        gamma_abc_g1,
    };
    let numbers = Vec::from_iter(proof.to_json().split('"').flat_map(str::parse::<Fq>));
    let proof = ark_groth16::Proof { a: g1(&numbers), b: g2(&numbers[3..]), c: g1(&numbers[9..]) };
    let public = Vec::from_iter(public.as_slice().iter().map(|signal| signal.parse().unwrap()));
    ark_groth16::Groth16::<Bn254>::verify_proof(&key.into(), &proof, &public).unwrap()
}

fn proves(session: &Executor) -> Result<()> {
    // With every signal public, the key has no point for C.
    let sizes = [(13, 2), (14, 2), (9, 0), (5, 8)];
    for (constraints, public) in sizes.into_iter().take(if super::is_cpu(session) { 4 } else { 1 }) {
        let files = files(constraints, public);
        assert!(is_accepted(&files[0], &prove(session, &files)?));
    }
    assert_ran_on_its_device(session);
    Ok(())
}

#[test]
fn a_key_serves_threads_in_pieces_and_a_pool() -> Result<()> {
    let (circuit, file) = (Circuit::<FrModulus>::chain(200, 3, true), tempfile::NamedTempFile::new().unwrap());
    let (bytes, witness) = (circuit.zkey::<G1, G2>(), Witness::from_signals(&circuit.witness)?);
    std::fs::write(&file, &bytes).unwrap();
    let (whole, in_pieces) = (ProvingKey::load(&cpu(), &file)?, ProvingKey::open(&cpu(), &file, 0)?);
    let proofs = std::thread::scope(|scope| {
        [&whole, &whole, &in_pieces, &in_pieces]
            .map(|key| scope.spawn(|| key.prove(&witness)))
            .map(|thread| thread.join().unwrap().unwrap())
    });
    assert!(proofs.iter().all(|made| is_accepted(&bytes, made)));
    let [first, second] = [0, 1].map(|at| proofs[at].0.to_json());
    assert!(first.lines().zip(second.lines()).filter(|(a, b)| a != b).count() == 3, "each point is blinded afresh");
    watched(|watch| watch.run(|| in_pieces.prove(&witness)).map(drop))?;
    assert_eq!(format!("{witness:?}"), "Witness of 204 signals");

    let small = files(13, 2);
    let key = ProvingKey::from_bytes(&cpu(), &small[0])?;
    let mut pool = Pool::new([Session::on(&Device::new(Backend::Simulator, 0)?)?, cpu()])?;
    assert!(is_accepted(&small[0], &key.prove_on(&mut pool, &Witness::from_bytes(&small[1])?)?));
    file.as_file().set_len(5000).unwrap();
    assert_refused(in_pieces.prove(&witness), -11, &["truncated"]);
    Ok(())
}

/// A point of the curve that lies outside the group.
fn outsider<C: Curve<Base: From<u64>>>() -> Affine<C> {
    let point = |x: C::Base| Affine::new_unchecked(x, (x * x * x + C::B).sqrt()?).ok();
    (1..).find_map(|x| point(x.into())).unwrap()
}

fn with(file: &[u8], id: u32, offset: usize, bytes: &[u8]) -> Vec<u8> {
    let (mut file, start) = (file.to_vec(), section(file, id).start + offset);
    file[start..][..bytes.len()].copy_from_slice(bytes);
    file
}

#[test]
fn hostile_keys_are_refused() {
    let [key, witness] = files(5, 1);
    let [alpha, beta1, beta2, gamma, delta1, delta2] = [84, 148, 212, 340, 468, 532];
    let cases: [(_, _, &[u8], _, _); _] = [
        (2, delta1, &[0; 64], -11, "δ1 is the identity"),
        (2, delta2, &[0; 128], -11, "δ2 is the identity"),
        (2, delta1, &[0; 192], -11, "is the identity"),
        (2, alpha, &[0; 64], -11, "α1 is the identity"),
        (2, beta1, &[0; 64], -11, "β1 is the identity"),
        (2, gamma, &[0; 128], -11, "γ2 is the identity"),
        (2, delta1, &stored(G1Affine::generator()), -11, "δ1 does not match δ2"),
        (2, delta2, &stored(outsider::<G2>()), -10, "δ2"),
        (2, beta2, &stored(G2Affine::generator()), -1, "does not satisfy"),
        (2, 80, &[3], -11, "3 rows"),
        (1, 0, &[2], -12, "PLONK"),
        (1, 0, &[10], -12, "FFLONK"),
        (4, 8, &[99], -11, "outside its matrices"),
        (9, 64, &[7; 8], -9, "item 1 of section 9"),
        (5, 0, &[255; 32], -8, "not below the modulus"),
        (7, 0, &stored(outsider::<G2>()), -10, "outside the group"),
    ];
    for (id, offset, bytes, code, cause) in cases {
        assert_refused(prove(&cpu(), &[with(&key, id, offset, bytes), witness.clone()]), code, &[cause]);
    }
    let circuit = Circuit::<bls12_381::FrModulus>::chain(5, 1, false);
    let key = circuit.zkey::<bls12_381::G1, bls12_381::G2>();
    assert!(prove(&cpu(), &[key.clone(), circuit.wtns()]).is_ok());
    for id in [5, 6, 8, 9] {
        let hostile = with(&key, id, 0, &stored(outsider::<bls12_381::G1>()));
        assert_refused(prove(&cpu(), &[hostile, circuit.wtns()]), -10, &["outside the group"]);
    }
}

#[test]
fn wrong_witnesses_signals_and_files_are_named() -> Result<()> {
    let (session, [key, witness]) = (cpu(), files(5, 1));
    for (offset, bytes, cause) in
        [(6 * 32, &[1][..], "does not satisfy"), (0, &[0], "first signal"), (64, &[255; 32], "signal 2")]
    {
        assert_refused(prove(&session, &[key.clone(), with(&witness, 2, offset, bytes)]), -1, &[cause]);
    }
    for (file, cause) in [
        (&witness[..], "a witness (.wtns)"),
        (b"ptau", "powers of tau"),
        (b"r1cs", ".r1cs"),
        (b"{}", "JSON"),
        (b"", "empty"),
    ] {
        assert_refused(ProvingKey::from_bytes(&session, file), -11, &["not a proving key", cause]);
    }
    assert_refused(Witness::from_bytes(&key), -11, &["not a witness", ".zkey"]);
    (1..key.len())
        .step_by(37)
        .for_each(|len| assert_refused(ProvingKey::from_bytes(&session, &key[..len]), -11, &["truncated"]));
    (1..witness.len()).for_each(|len| assert_refused(Witness::from_bytes(&witness[..len]), -11, &["truncated"]));

    let (verifier, (proof, public)) =
        (ProvingKey::from_bytes(&session, &key)?.verifying_key(), prove(&session, &[key, witness])?);
    let verify = |signals: &str| verifier.verify(&PublicSignals::from_json(signals)?, &proof);
    assert_eq!((public.signals()?, verify("[0]")?, verify("[\"1\"]")?), (vec![Fr::ZERO], true, false));
    assert_refused(
        verify("[21888242871839275222246405745257275088548364400416034343698204186575808495617]"),
        -8,
        &["signal 0", "modulus"],
    );
    assert_refused(verify("[0, 0]"), -1, &["2 public signals", "takes 1"]);
    ["[-1]", "[0.5]", "[[0]]", "[\"\"]"]
        .into_iter()
        .for_each(|signals| assert_refused(verify(signals), -8, &["signal 0"]));
    assert_refused(verify(&proof.to_json()), -8, &["it holds a proof"]);
    let (mut forged, (x, y)) =
        (serde_json::from_str::<serde_json::Value>(&proof.to_json()).unwrap(), outsider::<G2>().coordinates().unwrap());
    forged["pi_b"] = serde_json::json!([x, y].map(|value| [value.c0.to_string(), value.c1.to_string()]));
    assert_refused(verifier.verify(&public, &Proof::from_json(&forged.to_string())?), -10, &["pi_b"]);
    Ok(())
}

#[test]
fn fuzzed_files_prove_or_are_refused() -> Result<()> {
    let (session, files, mut random) =
        (Session::builder().device(&Device::cpu()).threads(1).open()?, files(2, 1), Random::new(27));
    let (rounds, made) =
        (if std::env::var_os("ANYLANE_SOAK").is_some() { 20_000 } else { 400 }, prove(&session, &files)?);
    let verifier = ProvingKey::from_bytes(&session, &files[0])?.verifying_key();
    for round in 0..rounds {
        // The sizes lie at the start.
        let (mut damaged, which) = (files.clone(), round % 2);
        let end = random.pick(&[130, files[which].len()]);
        damaged[which].splice(..end, random.damage(&files[which][..end]));
        match prove(&session, &damaged) {
            Ok(made) => assert!(which == 0 || is_accepted(&files[0], &made), "round {round}"),
            Err(error) => assert!(![-13, -2].contains(&error.code()), "round {round}: {error}"),
        }
        let text = String::from_utf8_lossy(&random.damage(made.0.to_json().as_bytes())).into_owned();
        if let Ok(proof) = Proof::from_json(&text) {
            let is_same = proof.solidity_arguments(&made.1) == made.0.solidity_arguments(&made.1);
            assert!(is_same || !verifier.verify(&made.1, &proof).unwrap_or(false), "{text}");
        }
    }
    Ok(())
}
