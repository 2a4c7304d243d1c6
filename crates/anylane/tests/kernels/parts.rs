//! Parts of buffers, and maps in place.

use anylane::kernel::{Element, Function, Input, Val};
use anylane::prelude::*;

use crate::support::{Executor, assert_refused};

fn of_any_type<T: Element + PartialEq + std::fmt::Debug>(session: &Session, element: fn(usize) -> T) -> Result<()> {
    let (mut model, same): (Vec<T>, _) = ((0..1500).map(element).collect(), Function::map(|x: Val<T>| x));
    let (source, mut buffer) = (Buffer::from_slice(session, &model)?, Buffer::from_slice(session, &model)?);
    for (from, to, len) in [(0, 0, 1500), (1, 258, 1111), (256, 512, 7), (1497, 3, 3), (9, 1500, 0)] {
        let expected: Vec<T> = (from..from + len).map(element).collect();
        assert_eq!(source.slice(from..from + len)?.to_vec()?, expected);
        assert_eq!(same.run(session, source.slice(from..from + len)?)?.to_vec()?, expected);
        for way in 0..3 {
            let (mut part, blank) = (buffer.slice_mut(to..to + len)?, vec![element(way); len]);
            part.copy_from(&blank)?;
            match way {
                0 => part.copy_from(&expected)?,
                1 => part.copy_from(source.slice(from..from + len)?)?,
                _ => same.run_into(session, source.slice(from..from + len)?, part)?,
            }
            model[to..to + len].copy_from_slice(&expected);
            assert_eq!(buffer.to_vec()?, model, "way {way}, {len} from {from} to {to}");
        }
    }
    Ok(())
}

fn parts(executor: &Executor) -> Result<()> {
    of_any_type(executor, |index| index as u8)?;
    of_any_type(&executor.shrunk(4096, 3)?, |index| [index as u32; 3])?;
    let mut buffer = Buffer::from_slice(executor, &[1u32, 2, 3])?;
    assert_refused(buffer.slice(2..=3), -1, &["2..4", "3 elements"]);
    assert_refused(buffer.slice_mut(1..)?.copy_from(&[7]), -1, &["1 elements", "room for 2"]);
    let foreign = Buffer::<u32>::zeros(&executor.reopen()?, 3)?;
    assert!(buffer.slice_mut(..)?.copy_from(&foreign).is_err());
    Ok(())
}

fn in_place(executor: &Executor) -> Result<()> {
    let step =
        Function::map_with(|by: Val<i32>, (a, b): (Val<i32>, Val<[u8; 2]>)| (a + by + b.x.cast::<i32>(), b.yx()));
    let (mut numbers, mut pairs) = (Buffer::from_slice(executor, &[10; 400])?, vec![[1, 2]; 398]);
    step.run_with_in_place(executor, (numbers.slice_mut(1..399)?, &mut pairs), &5)?;
    assert_eq!((numbers.to_vec()?, pairs), ([&[10], &[16; 398][..], &[10]].concat(), vec![[2, 1]; 398]));
    assert_refused(step.run_with_in_place(executor, (&mut numbers, &mut [[0; 2]; 3]), &5), -1, &["400", "3"]);

    let shift = Function::for_each_index(|_: Val<()>, index, values: Input<u32>| values.read_or_zero(index + 1));
    assert_refused(shift.run_in_place(executor, &mut [1, 2]), -1, &["cannot run in place"]);
    Ok(())
}

everywhere!(parts, in_place);
