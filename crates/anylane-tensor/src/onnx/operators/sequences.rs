//! The operators on sequences and optionals. The tensors of a sequence are on the device.

use anylane_core::Result;

use super::call::invalid;
use super::{ANY, Body, Flow, Operator, Parser, flow};
use crate::Tensor;
use crate::create::host_list;
use crate::layout::axis_of;
use crate::onnx::Value;

pub(super) static OPERATORS: &[Operator] = &[
    Operator::new("ConcatFromSequence", [1, 1], |node| {
        let (axis, is_new) = (node.required("axis", Parser::int) as isize, node.flag("new_axis", false));
        giving(move |flow| {
            let parts = flow.take(0).into_sequence()?;
            let whole = if is_new { Tensor::stack(&parts, axis) } else { Tensor::concat(&parts, axis) };
            whole.map(Value::from)
        })
    }),
    Operator::new("Optional", [0, 1], |node| {
        node.ignore(&["type"]);
        giving(|flow| Ok(flow.take(0)))
    }),
    Operator::new("OptionalGetElement", [1, 1], |_| {
        giving(|flow| {
            Some(flow.take(0))
                .filter(|value| !matches!(value, Value::None))
                .ok_or_else(|| invalid("the optional holds nothing"))
        })
    }),
    Operator::new("OptionalHasElement", [0, 1], |_| {
        giving(|flow| Tensor::from_slice(flow.host, &[!matches!(flow.take(0), Value::None)], &[]).map(Value::from))
    }),
    Operator::new("SequenceAt", [2, 2], |_| {
        giving(|flow| {
            let mut tensors = flow.take(0).into_sequence()?;
            Ok(tensors.swap_remove(position(flow.take(1), tensors.len(), 0)?).into())
        })
    })
    .host(1),
    Operator::new("SequenceConstruct", [1, ANY], |_| {
        giving(|flow| {
            (0..flow.inputs.len()).map(|index| flow.tensor(index)).collect::<Result<_>>().map(Value::Sequence)
        })
    }),
    Operator::new("SequenceEmpty", [0, 0], |node| {
        node.dtype("dtype");
        giving(|_| Ok(Value::Sequence(Vec::new())))
    }),
    Operator::new("SequenceErase", [1, 2], |_| {
        giving(|flow| {
            let mut tensors = flow.take(0).into_sequence()?;
            tensors.remove(position(flow.take(1), tensors.len(), 0)?);
            Ok(Value::Sequence(tensors))
        })
    })
    .host(1),
    Operator::new("SequenceInsert", [2, 3], |_| {
        giving(|flow| {
            let (mut tensors, tensor) = (flow.take(0).into_sequence()?, flow.tensor(1)?);
            tensors.first().map(|first| first.check_partner(&tensor)).transpose()?;
            tensors.try_reserve(1).map_err(|_| invalid("the sequence is too long for the host's memory"))?;
            tensors.insert(position(flow.take(2), tensors.len(), 1)?, tensor);
            Ok(Value::Sequence(tensors))
        })
    })
    .host(2),
    Operator::new("SequenceLength", [1, 1], |_| {
        giving(|flow| {
            Tensor::from_slice(flow.host, &[flow.take(0).into_sequence()?.len() as i64], &[]).map(Value::from)
        })
    }),
    Operator::new("SplitToSequence", [1, 2], split).host(1),
];

fn giving(body: impl Fn(&mut Flow<'_>) -> Result<Value> + Send + Sync + 'static) -> Body {
    flow(move |mut flow| Ok(vec![body(&mut flow)?]))
}

/// The place that `stated` names in a sequence of `len`, with so many `more` after its end; without it, the last.
fn position(stated: Value, len: usize, more: usize) -> Result<usize> {
    let place = match stated {
        Value::None => Some((len + more) as i128 - 1),
        stated => stated.into_tensor()?.reshape(&[])?.numbers(Ok)?[0]
            .whole()
            .map(|place| if place < 0 { place + len as i128 } else { place }),
    };
    let place = place.filter(|place| (0..(len + more) as i128).contains(place));
    place
        .map(|place| place as usize)
        .ok_or_else(|| invalid(format_args!("the position is outside a sequence of {len}")))
}

fn split(node: &mut Parser<'_>) -> Body {
    let (axis, keeps_axis) = (node.axis(0), node.flag("keepdims", true) || node.has_input(1));
    giving(move |flow| {
        let (x, stated) = (flow.tensor(0)?, flow.take(1));
        let len = x.shape()[axis_of(axis, x.rank())?];
        let stated = stated
            .tensors()
            .first()
            .map(|sizes| Ok((sizes.rank(), sizes.numbers(|size| Ok(size.to_f64() as usize))?)))
            .transpose()?;
        let sizes = match stated.unwrap_or((0, vec![1])) {
            (0, each) => {
                let each = each[0].max(1);
                host_list::<Tensor>(flow.session, len / each)?;
                (0..len).step_by(each).map(|start| each.min(len - start)).collect()
            }
            (_, sizes) => sizes,
        };
        let parts =
            x.split(axis, &sizes)?.into_iter().map(|part| if keeps_axis { Ok(part) } else { part.squeeze(axis) });
        parts.collect::<Result<_>>().map(Value::Sequence)
    })
}
