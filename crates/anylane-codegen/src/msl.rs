//! The Metal Shading Language that the Metal back end makes of a kernel's WGSL.

use naga::back::msl;
use naga::valid::{Capabilities, ValidationFlags, Validator};

/// Translates WGSL from [`crate::wgsl::print`].
pub fn translate(wgsl: &str) -> Result<String, String> {
    let module = naga::front::wgsl::parse_str(wgsl).map_err(|error| error.emit_to_string(wgsl))?;
    let validated = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = validated.map_err(|error| error.emit_to_string(wgsl))?;
    let options = msl::Options { lang_version: (2, 4), ..msl::Options::default() };
    let written = msl::write_string(&module, &info, &options, &msl::PipelineOptions::default());
    written.map(|(source, _)| source).map_err(|error| error.to_string())
}
