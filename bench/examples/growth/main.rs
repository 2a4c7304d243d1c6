//! Prints how time and memory grow with the input, on one thread, beside the algorithm's own growth. Its allocator
//! counts bytes, so it stands apart from the comparisons with peers. MiniLM needs the settings of `.ci/install models`.

mod heap;

use std::path::Path;
use std::time::Instant;

use anylane::bls::{self, SecretKey};
use anylane::curve::{Projective, bls12_381, bn254};
use anylane::fhe::{Ntt, ckks, tfhe};
use anylane::kernel::{Function, Val};
use anylane::kzg::Ethereum;
use anylane::nn;
use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};
use anylane::zk::{self, Fft, Hasher, Instance};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::SeedableRng;

const RUNS: usize = 7;

type Job = Box<dyn FnMut() -> Result<()>>;
/// The algorithm's own cost at a size.
type Cost = fn(f64) -> f64;

const LINEAR: Cost = |n| n;
const N_LOG_N: Cost = |n| n * n.log2();
const SQUARE: Cost = |n| n * n;

fn main() -> Result<()> {
    println!("| Work | Sizes | Time | The algorithm's | Memory | The algorithm's |\n|---|---|---|---|---|---|");
    row("A closure, by elements", [1 << 20, 10 << 20], [LINEAR; 2], closure)?;
    row("Compiling a closure, by live values", [20_000, 60_000], [LINEAR; 2], live_values)?;
    row("Matrix product, by side", [500, 1581], [|n| n * n * n, SQUARE], product)?;
    row("Softmax, by rows of 1024", [4096, 40_960], [LINEAR; 2], softmax)?;
    row("Attention, by tokens", [1024, 10_240], [SQUARE, LINEAR], attention)?;
    if let Some(models) = std::env::var_os("ANYLANE_ONNX_MODELS") {
        let path = Path::new(&models).join("minilm/model.onnx");
        row("MiniLM, by sequences of 128", [3, 30], [LINEAR; 2], |session, len| encoder(session, len, &path))?;
    }
    row("BN254 FFT", [1 << 16, 1 << 20], [N_LOG_N, LINEAR], fft)?;
    row("BLS12-381 G1 MSM", [20_000, 200_000], [LINEAR; 2], msm)?;
    row("Poseidon2 root, by leaves", [1 << 12, 1 << 16], [LINEAR; 2], root)?;
    row("BLS signatures", [100, 1000], [LINEAR; 2], signatures)?;
    row("KZG, verify blobs", [6, 60], [LINEAR; 2], blobs)?;
    row("NTT, 50-bit prime", [1 << 12, 1 << 16], [N_LOG_N, LINEAR], ntt)?;
    row("TFHE gates", [16, 160], [LINEAR; 2], gates)?;
    row("CKKS product, by degree, at depth 1", [1 << 13, 1 << 15], [N_LOG_N, LINEAR], encrypted_product)
}

/// The memory is the heap's peak in a run, with the inputs, plans and keys.
fn row(work: &str, sizes: [usize; 2], costs: [Cost; 2], set_up: impl Fn(&Session, usize) -> Result<Job>) -> Result<()> {
    let (mut jobs, mut bytes, mut seconds) = (Vec::new(), Vec::new(), [f64::INFINITY; 2]);
    for size in sizes {
        let before = heap::used();
        let mut job = set_up(&Session::builder().device(&Device::cpu()).threads(1).open()?, size)?;
        heap::take_peak();
        job()?;
        bytes.push((heap::take_peak() - before) as f64);
        jobs.push(job);
    }
    for _ in 0..RUNS {
        for (job, best) in jobs.iter_mut().zip(&mut seconds) {
            let start = Instant::now();
            job()?;
            *best = best.min(start.elapsed().as_secs_f64());
        }
    }
    let [small, large] = sizes;
    let [own_time, own_memory] = costs.map(|cost| cost(large as f64) / cost(small as f64));
    let (time, memory) = (seconds[1] / seconds[0], bytes[1] / bytes[0]);
    println!("| {work} | {small} to {large} | {time:.1}× | {own_time:.1}× | {memory:.1}× | {own_memory:.1}× |");
    Ok(())
}

fn job<T>(mut run: impl FnMut() -> Result<T> + 'static) -> Result<Job> {
    Ok(Box::new(move || run().map(drop)))
}

fn drawn<T>(len: usize, draw: impl Fn(&mut ChaCha8Rng) -> T) -> Vec<T> {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    (0..len).map(|_| draw(&mut random)).collect()
}

fn matrix(session: &Session, rows: usize, columns: usize) -> Result<Tensor> {
    Tensor::from_slice(session, &Vec::from_iter((0..rows * columns).map(|at| (at as f32).sin())), &[rows, columns])
}

fn closure(session: &Session, len: usize) -> Result<Job> {
    let (session, function, input) = (session.clone(), Function::map(|x: Val<f32>| x.sin().exp()), vec![0.5; len]);
    job(move || function.run(&session, &input))
}

fn live_values(session: &Session, count: usize) -> Result<Job> {
    let session = session.clone();
    job(move || {
        let function = Function::map(|x: Val<u32>| {
            let values = Vec::from_iter(std::iter::successors(Some(x), |&value| Some(value * x + 1)).take(count));
            values.into_iter().rev().fold(x, |mixed, value| (mixed ^ value) * x)
        });
        function.run(&session, &[3])
    })
}

fn product(session: &Session, side: usize) -> Result<Job> {
    let square = matrix(session, side, side)?;
    job(move || square.matmul(&square))
}

fn softmax(session: &Session, rows: usize) -> Result<Job> {
    let scores = matrix(session, rows, 1024)?;
    job(move || nn::softmax(&scores, -1))
}

fn attention(session: &Session, tokens: usize) -> Result<Job> {
    let states = matrix(session, tokens, 64)?;
    job(move || nn::attention(&states, &states, &states, None))
}

fn encoder(session: &Session, batch: usize, path: &Path) -> Result<Job> {
    let (model, ones) = (Model::load(session, path)?, Tensor::ones(session, &[batch, 128], DType::I64)?);
    job(move || model.run(&[("input_ids", &ones), ("attention_mask", &ones), ("token_type_ids", &ones)]))
}

fn fft(session: &Session, len: usize) -> Result<Job> {
    let (fft, mut values) = (Fft::new(session, len)?, drawn(len, bn254::Fr::random));
    job(move || fft.forward(&mut values))
}

fn msm(session: &Session, len: usize) -> Result<Job> {
    let (session, scalars) = (session.clone(), drawn(len, bls12_381::Fr::random));
    let doublings = std::iter::successors(Some(bls12_381::G1Affine::generator() * scalars[0]), |&at| Some(at + at));
    let points = Projective::batch_to_affine(&Vec::from_iter(doublings.take(len)))?;
    job(move || zk::msm(&session, &points, &scalars))
}

fn root(session: &Session, len: usize) -> Result<Job> {
    let (hasher, leaves) = (Hasher::new(session, Instance::Poseidon2Horizen)?, drawn(len, bn254::Fr::random));
    job(move || hasher.merkle_root(&leaves))
}

fn signatures(session: &Session, len: usize) -> Result<Job> {
    let (session, messages) = (session.clone(), drawn(len, |random| bn254::Fr::random(random).to_be_bytes()));
    let sign = |seed: &[u8; 32]| SecretKey::from_seed(seed).map(|secret| (secret.public_key(), secret.sign(seed)));
    let (keys, signatures): (Vec<_>, Vec<_>) = messages.iter().map(sign).collect::<Result<_>>()?;
    job(move || bls::verify_batch(&session, &keys, &messages, &signatures))
}

fn blobs(session: &Session, len: usize) -> Result<Job> {
    let kzg = Ethereum::mainnet(session)?;
    let blobs =
        drawn(len, |random| Vec::from_iter((0..4096).flat_map(|_| bls12_381::Fr::random(random).to_be_bytes())));
    let prove = |blob: &Vec<u8>| {
        let commitment = kzg.blob_to_kzg_commitment(blob)?;
        Ok((commitment, kzg.compute_blob_kzg_proof(blob, &commitment)?))
    };
    let (commitments, proofs): (Vec<_>, Vec<_>) = blobs.iter().map(prove).collect::<Result<_>>()?;
    job(move || kzg.verify_blob_kzg_proof_batch(&blobs, &commitments, &proofs))
}

fn ntt(session: &Session, len: usize) -> Result<Job> {
    let (ntt, mut values) = (Ntt::new(session, len, Ntt::primes(len, 50, 1)?[0])?, Vec::from_iter(0..len as u64));
    // One transform is too short for the clock.
    job(move || (0..100).try_for_each(|_| ntt.forward(&mut values)))
}

fn gates(session: &Session, len: usize) -> Result<Job> {
    let (client, server) = tfhe::keygen(session, tfhe::Params::DEFAULT)?;
    let bits = Vec::from_iter((0..len).map(|at| client.encrypt(at % 2 == 0)));
    job(move || server.gates(tfhe::Gate::And, &bits, &bits))
}

fn encrypted_product(session: &Session, degree: usize) -> Result<Job> {
    let (client, server) =
        ckks::keygen(session, ckks::Params::builder().degree(degree).depth(1).scale_bits(40).build()?)?;
    let x = client.encrypt(&[0.5])?;
    job(move || server.multiply(&x, &x))
}
