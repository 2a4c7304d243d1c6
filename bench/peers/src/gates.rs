//! tfhe-rs's gates, with its default parameters.

use tfhe::boolean::prelude::*;

pub struct Gates {
    client: ClientKey,
    server: ServerKey,
    inputs: Vec<[Ciphertext; 2]>,
    results: Vec<Ciphertext>,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn gates_prepare(count: usize, bits: *const [bool; 2]) -> *mut Gates {
    let (client, server) = gen_keys();
    let inputs = unsafe { std::slice::from_raw_parts(bits, count) }
        .iter()
        .map(|pair| pair.map(|bit| client.encrypt(bit)))
        .collect();
    Box::into_raw(Box::new(Gates { client, server, inputs, results: Vec::new() }))
}

/// It has no call for a batch.
#[unsafe(no_mangle)]
pub extern "C" fn gates_nand(gates: &mut Gates, count: usize) {
    gates.results = gates.inputs[..count].iter().map(|[a, b]| gates.server.nand(a, b)).collect();
}

#[unsafe(no_mangle)]
pub extern "C" fn gates_result(gates: &Gates, index: usize) -> bool {
    gates.client.decrypt(&gates.results[index])
}
