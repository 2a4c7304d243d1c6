//! Atomics of floats and of 64 bits.

use anylane::kernel::{Input, Kernel, Output};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused};

fn of_floats(executor: &Executor) -> Result<()> {
    let values: Vec<f32> = (0..640).map(|index| (index * 37 % 101) as f32 - 50.0).collect();
    let gather = Kernel::new(64, |group, (values, found): (Input<f32>, Output<f32>)| {
        let (value, partial) = (values.read(group.global_index()), group.shared::<f32>(1));
        partial.fetch_add(0, value);
        found.fetch_min(1, value);
        found.fetch_max(2, value);
        found.fetch_sub(3, 0.5);
        found.fetch_add(5, found.compare_exchange(4, -0.0, 7.0).to_bits().eq(1 << 31).cast::<f32>());
        group.barrier();
        found.fetch_add(0, partial.read(0));
    });
    let mut found = [1.0, 0.0, 0.0, 0.0, -0.0, 0.0];
    gather.launch(executor, 10, (&values, &mut found))?;
    assert_eq!(found, [1.0 + 64.0 * values.iter().sum::<f32>(), -50.0, 50.0, -320.0, 7.0, 1.0]);
    Ok(())
}

fn of_64_bits(executor: &Executor) -> Result<()> {
    let values: Vec<i64> = (0..256i64).map(|index| (index - 100) * 0x1_2345_6789).collect();
    let gather = Kernel::new(64, |group, (values, found, tickets): (Input<i64>, Output<i64>, Output<i64>)| {
        let value = values.read(group.global_index());
        found.fetch_add(0, value);
        found.fetch_min(1, value);
        found.fetch_max(2, value);
        found.fetch_xor(3, value);
        tickets.write(group.global_index(), found.fetch_add(4, 1i64 << 33));
    });
    let (mut found, mut tickets) = ([0; 5], [0; 256]);
    let outcome = gather.launch(executor, 4, (&values, &mut found, &mut tickets));
    if outcome.is_err() && executor.device().backend() == Backend::WebGpu {
        assert_refused(outcome, -1, &["atomics of 64 bits, which this device lacks"]);
        return Ok(());
    }
    outcome?;
    assert_eq!(
        found,
        [values.iter().sum(), values[0], values[255], values.iter().fold(0, |all, x| all ^ x), 256 << 33]
    );
    tickets.sort_unstable();
    assert!(tickets.into_iter().eq((0..256).map(|ticket| ticket << 33)));
    Ok(())
}

everywhere!(of_floats, of_64_bits);

/// Long launches take locks where a result is read, and private copies where none is.
#[test]
fn threads_lose_no_update() -> Result<()> {
    const COUNT: usize = 1 << 19;
    let session = Session::builder().device(&Device::cpu()).threads(3).open()?;
    let unread = Kernel::new(64, |group, (sums, least): (Output<f64>, Output<u32>)| {
        sums.fetch_add(group.global_index() % 2, 1.0);
        least.fetch_min(0, 1_000_000 - group.global_index());
    });
    let (mut sums, mut least) = ([0.5, -0.0, -0.0f64], [u32::MAX, 9]);
    unread.launch(&session, COUNT / 64, (&mut sums, &mut least))?;
    assert_eq!(
        (sums.map(f64::to_bits), least),
        ([262_144.5, 262_144.0, -0.0].map(f64::to_bits), [1_000_001 - COUNT as u32, 9])
    );

    let read = Kernel::new(64, |group, (words, floats, owners): (Output<u32>, Output<f32>, Output<u32>)| {
        owners.fetch_add(words.fetch_add(0, 1), 1);
        owners.fetch_add(floats.fetch_add(0, 1.0).cast::<u32>() + group.count() * 64, 1);
    });
    let mut owners = vec![0; 2 * COUNT];
    read.launch(&session, COUNT / 64, (&mut [0], &mut [0.0], &mut owners))?;
    assert!(owners.iter().all(|&count| count == 1));
    Ok(())
}
