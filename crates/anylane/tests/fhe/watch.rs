//! Progress and cancellation.

use anylane::fhe::{Ntt, ckks, tfhe};
use anylane::prelude::*;

use crate::cpu;
use crate::support::watched;

#[test]
fn transforms_and_gates() -> Result<()> {
    let ntt = Ntt::new(&cpu(), 4096, 40_961)?;
    watched(|watch| watch.run(|| ntt.forward(&mut vec![1; 4096 << 8])))?;
    let (client, server) = tfhe::keygen(&cpu(), tfhe::Params::DEFAULT)?;
    let bits = vec![client.encrypt(true); 32];
    watched(|watch| watch.run(|| server.gates(tfhe::Gate::And, &bits, &bits)).map(drop))
}

#[test]
fn ckks_keys_and_products() -> Result<()> {
    let params = ckks::Params::builder().depth(3).build()?;
    watched(|watch| watch.run(|| ckks::keygen(&cpu(), params.clone())).map(drop))?;
    let (client, server) = ckks::keygen(&cpu(), params)?;
    let x = client.encrypt(&[3.0])?;
    watched(|watch| watch.run(|| server.multiply(&x, &x)).map(drop))?;
    assert!((client.decrypt(&server.multiply(&x, &x)?)?[0] - 9.0).abs() < 1e-3);
    Ok(())
}
