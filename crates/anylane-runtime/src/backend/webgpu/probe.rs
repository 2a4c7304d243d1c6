//! Refuses a software device that cuts loops short. Mesa's llvmpipe, up to version 24 at least, ends all the loops of a
//! shader after 65,535 turns without a word.

use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

use anylane_core::{Error, ErrorExt, Result};

use super::queue::{self, Queue};

const TURNS: u32 = 70_000;

pub(crate) fn check_loops(queue: &Queue) -> Result<()> {
    static PASSED: Mutex<Vec<wgpu::AdapterInfo>> = Mutex::new(Vec::new());
    let (info, mut passed) = (queue.device.adapter_info(), PASSED.lock().unwrap_or_else(PoisonError::into_inner));
    if info.device_type != wgpu::DeviceType::Cpu || passed.contains(&info) {
        return Ok(());
    }
    let body = format!("var x = word; for (var turn = word; turn < {TURNS}u; turn++) {{ x = x * 3u + 1u; }} word = x;");
    let probe = queue.faults.capture(&queue.device, || queue::OneWord::new(&queue.device, &body))?;
    queue.submit(|encoder| probe.run(encoder))?;
    let mut found = [MaybeUninit::uninit(); 4];
    if queue.fetch(Some((&probe.word, 0)), &mut found)?
        != (0..TURNS).fold(0, |x: u32, _| x.wrapping_mul(3).wrapping_add(1)).to_le_bytes()
    {
        let cause = format_args!("{} ({}) cuts long loops short; it needs a newer driver", info.name, info.driver_info);
        return Err(Error::unavailable("open", cause));
    }
    passed.push(info);
    Ok(())
}
