//! Links and loads modules. A binary image is PTX in a checksummed wrapper that names one architecture.

use super::{Driver, Object};
use crate::pointers::JitLog;
use crate::ptx::{self, Module, Options};
use crate::status::*;

const TAG: &str = "\x7fELF stand-in ";

/// An image as a caller passes it. Both kinds end at their first NUL.
pub enum Image {
    Text(String),
    Binary { architecture: String, text: String },
}

/// FNV-1a.
fn checksum(text: &str) -> String {
    let hash =
        text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{hash:016x}")
}

pub fn wrap(architecture: &str, text: &str) -> Vec<u8> {
    format!("{TAG}{architecture} {} {text}\0", checksum(text)).into()
}

impl Image {
    pub fn parse(image: &str) -> Outcome<Self> {
        match image.strip_prefix(TAG).map(|rest| rest.splitn(3, ' ').collect::<Vec<_>>()).as_deref() {
            Some(&[architecture, sum, text]) if sum == checksum(text) => {
                Ok(Self::Binary { architecture: architecture.into(), text: text.into() })
            }
            // A fatbin starts with the bytes 50 ED 55 BA, and holds machine code, which nothing here can run.
            None if image.starts_with("P\u{fffd}U\u{fffd}") => {
                Err(Fault::blameless(NO_BINARY_FOR_GPU, "the fatbin has no code for this device"))
            }
            None if !image.starts_with('\x7f') && image.contains(".version") => Ok(Self::Text(image.into())),
            _ => Err(Fault::new(INVALID_IMAGE, "the image is neither PTX nor a whole binary")),
        }
    }
}

/// The latest PTX version, times ten, that a driver of this version compiles.
fn latest_ptx(driver: i32) -> u32 {
    match (driver.max(9000) as u32 / 1000, driver as u32 % 1000 / 10) {
        (9, minor) => 60 + minor,
        (10, minor) => 63 + minor,
        (12, minor @ 6..) => 79 + minor,
        (major, minor) => (major - 4) * 10 + minor,
    }
}

impl Driver {
    fn compile(&mut self, text: &str) -> Outcome<Module> {
        let (latest_version, explicit_rounding) = (latest_ptx(self.version), self.explicit_rounding);
        let device = &self.current()?.device;
        let (warp_size, shared_limit) = (device.warp_size as usize, device.shared_memory as usize);
        let mut options =
            Options { capability: device.capability, latest_version, warp_size, shared_limit, explicit_rounding };
        if device.amd {
            (options.latest_version, options.explicit_rounding) = (u32::MAX, false);
        }
        ptx::compile(text, &options)
    }

    pub fn load_module(&mut self, image: Image) -> Outcome<usize> {
        let device = &self.current()?.device;
        let text = match image {
            Image::Text(_) if device.amd => return Err(Fault::new(INVALID_IMAGE, "HIP loads only code objects")),
            Image::Binary { architecture, .. } if architecture != device.architecture => {
                let cause = format!("the image is for {architecture}, and the device is {}", device.architecture);
                return Err(Fault::new(NO_BINARY_FOR_GPU, cause));
            }
            Image::Text(text) | Image::Binary { text, .. } => text,
        };
        let (module, mut functions, mut globals) = (self.compile(&text)?, Vec::new(), Vec::new());
        for kernel in module.kernels {
            functions.push((kernel.name.clone(), self.create(Object::Function(kernel))?));
        }
        for global in module.globals {
            globals.push(global.address);
            self.current()?.memory.insert(global.address, global.bytes.len(), global.bytes);
        }
        self.create(Object::Module { functions, globals })
    }

    pub fn function(&mut self, module: usize, name: &str) -> Outcome<usize> {
        let Object::Module { functions, .. } = self.current()?.object(module, "module")? else { unreachable!() };
        let function = functions.iter().find(|function| function.0 == name).map(|function| function.1);
        function.ok_or_else(|| Fault::new(NOT_FOUND, format!("the module has no kernel `{name}`")))
    }

    pub fn create_link(&mut self, log: JitLog) -> Outcome<usize> {
        self.create(Object::Link { text: None, image: None, log })
    }

    pub fn add_to_link(&mut self, link: usize, source: String, own_log: JitLog) -> Outcome {
        self.current()?.object(link, "link")?;
        let compiled = self.compile(&source);
        let Object::Link { text, image, log } = self.current()?.object(link, "link")? else { unreachable!() };
        if text.is_some() || image.is_some() {
            return Err(Fault::new(NOT_SUPPORTED, "the stand-in links one input"));
        }
        own_log.note(log.note(compiled))?;
        *text = Some(source);
        Ok(())
    }

    /// The image, which lives as long as the link.
    pub fn complete_link(&mut self, link: usize) -> Outcome<&[u8]> {
        let context = self.current()?;
        let architecture = context.device.architecture.clone();
        let Object::Link { text, image, .. } = context.object(link, "link")? else { unreachable!() };
        let text = text.take().ok_or_else(|| Fault::new(INVALID_VALUE, "the link has no input, or is complete"))?;
        Ok(image.insert(wrap(&architecture, &text)))
    }
}
