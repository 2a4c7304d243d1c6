//! Rewrites of the IR. What a target lacks is rewritten here, once, so that each printer stays a table.

mod counters;
mod dead_code;
mod expand;
mod fields;
mod lower;
mod narrow;
mod replay;
mod retrace;
mod roll;
mod windows;

pub use counters::merge_counters;
pub use dead_code::remove_dead_code;
pub use expand::{expand, guard};
pub use fields::{FieldStyle, outline_fields};
pub use lower::{Target, lower};
pub use narrow::narrow_integers;
pub use retrace::retrace;
pub use windows::find_windows;
