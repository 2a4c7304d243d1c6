//! A product under CKKS against SEAL, which `scripts/serve_seal.py` runs in a process of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anylane::fhe::ckks::{self, Params, ServerKey};

use crate::table::{agree, noise};
use crate::{Bench, Outcome};

const WORK: &str = "CKKS, multiply, relinearise and rescale, degree 16384, depth 7";

pub fn rows(bench: &Bench) -> Outcome {
    if !bench.table.wants(WORK) {
        return Ok(());
    }
    if !Command::new("python3").args(["-c", "import tenseal"]).stderr(Stdio::null()).status()?.success() {
        eprintln!("the row beside SEAL is left out: it needs the settings of `.ci/install seal`");
        return Ok(());
    }
    let mut peer =
        Command::new("python3").arg("../scripts/serve_seal.py").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut requests, replies) = peer.stdin.take().zip(peer.stdout.take()).ok_or("the script has no pipes")?;
    let mut replies = BufReader::new(replies).lines();
    let mut ask = move |request: &str| -> Outcome<String> {
        requests.write_all(format!("{request}\n").as_bytes())?;
        Ok(replies.next().ok_or("the script has ended")??)
    };

    let (client, server) =
        ckks::keygen(&bench.session, Params::builder().degree(16_384).depth(7).scale_bits(40).build()?)?;
    let [a, b] = [1, 0x5555].map(|seed| Vec::from_iter(noise(8192, seed).map(f64::from)));
    for values in [&a, &b] {
        ask(&Vec::from_iter(values.iter().map(f64::to_string)).join(" "))?;
    }
    let (x, y) = (client.encrypt(&a)?, client.encrypt(&b)?);
    let time = |server: &ServerKey| Ok(server.multiply(&x, &y).map(drop)?);
    bench.table.compare(WORK, || time(&server), "SEAL", || ask("multiply").map(drop))?;
    let theirs = ask("decrypt")?.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    agree(WORK, &client.decrypt_raw(&server.multiply(&x, &y)?)?, &theirs, 1e-6)?;
    drop(ask);
    peer.wait()?;

    let shared = ServerKey::from_bytes(&bench.two_threads, &server.to_bytes()?)?;
    bench.table.compare(&format!("{WORK}, on two threads"), || time(&shared), "one thread", || time(&server))
}
