//! Printing and asserting from a kernel.

use std::process::Command;

use anylane::f16;
use anylane::kernel::{Function, Subroutine, Val, ensure, print_line, when};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused};

fn assertions(executor: &Executor) -> Result<()> {
    let checked = Subroutine::new(|x: Val<i32>| {
        ensure(x.lt(50), "{} is too large, by {}", (x, [(x - 49).cast::<f32>() / 2.0; 2].into_val()))
    });
    let double = Function::map(|x: Val<i32>| {
        checked.call(x);
        x * 2
    });
    let mut values = vec![-3; 300];
    assert_eq!(double.run(executor, &values)?, [-6; 300]);
    values[277] = 52;
    assert_refused(
        double.run(executor, &values),
        -1,
        &["invocation 277", line_with!("ensure(x.lt(50)"), "52 is too large, by [1.5, 1.5]"],
    );
    assert_refused(double.run_in_place(executor, &mut values), -1, &["invocation 277"]);
    Ok(())
}

everywhere!(assertions);

#[test]
fn a_format_has_a_gap_for_each_value() -> Result<()> {
    let function = Function::map(|x: Val<u32>| (print_line("{} and {}", x), x).1);
    assert_refused(
        function.run(&Session::builder().device(&Device::cpu()).open()?, &[1]),
        -1,
        &["2 of `{}`", "1 values"],
    );
    Ok(())
}

/// The harness does not capture what a launch writes, so this test runs itself again, and reads that.
#[test]
fn lines_come_in_order() -> Result<()> {
    if let Ok(device) = std::env::var("ANYLANE_TEST_PRINTS_ON") {
        let function = Function::generate(|every: Val<u32>, index| {
            let numbers =
                (index.cast::<i8>(), (index.cast::<f32>() / 8.0).cast::<f16>(), index.cast::<u64>() << 33, index.eq(0));
            when((index % every).eq(0), || (print_line("> {}: {} {} {}", numbers), print_line("> {{ok}}", ())).1);
            index
        });
        let session = Session::builder().device(&device.parse()?).open()?;
        return function.run_with(&session, 401, &200).and_then(|_| function.run_with(&session, 40_000, &1)).map(drop);
    }
    for device in ["cpu", "simulator"] {
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again
            .args(["reports::lines_come_in_order", "--exact"])
            .env("ANYLANE_TEST_PRINTS_ON", device)
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let expected = "> 0: 0 0 true\n> {{ok}}\n> -56: 25 1717986918400 false\n> {{ok}}\n> -112: 50 3435973836800 false\n> {{ok}}\n> 0: 0";
        assert!(text.contains(expected) && text.matches("more lines than a launch keeps").count() == 1, "{text:.300}");
    }
    Ok(())
}
