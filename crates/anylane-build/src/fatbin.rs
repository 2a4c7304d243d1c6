//! Assembles PTX for each generation of GPUs with NVIDIA's tools, so that the driver need not at the first launch.

use std::path::{Path, PathBuf};
use std::process::Command;

use anylane_runtime::internal::bundle::Bundle;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

/// The first of each family from Turing on. Code for one also runs on the later members.
const ARCHITECTURES: [u32; 5] = [75, 80, 90, 100, 120];

struct Tools {
    /// Where `ptxas` and `fatbinary` are.
    directory: PathBuf,
    version: String,
    architectures: Vec<u32>,
}

/// What the command prints, or why it failed.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|cause| format!("{}: {cause}", command.get_program().display()))?;
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(stdout) } else { Err(stderr + &stdout) }
}

impl Tools {
    fn find() -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let named = std::env::var_os("CUDA_TOOLS").map(PathBuf::from);
        let directories = named
            .into_iter()
            .chain(std::env::split_paths(&path))
            .chain(crate::nvrtc::toolkits().map(|root| root.join("bin")));
        directories.filter(|directory| directory.is_absolute()).find_map(|directory| {
            let ask = |tool, flag| run(Command::new(directory.join(tool)).arg(flag)).ok();
            let (version, help) =
                (ask("ptxas", "--version")? + &ask("fatbinary", "--version")?, ask("ptxas", "--help")?);
            let architectures =
                ARCHITECTURES.into_iter().filter(|number| help.contains(&format!("'sm_{number}'"))).collect();
            Some(Self { directory, version, architectures })
        })
    }

    /// The fatbin of `ptx`, which is cached under `directory` for the next build. The tools are given only plain names,
    /// since they write those into it.
    fn assemble(&self, ptx: &str, directory: &Path) -> Result<Vec<u8>, String> {
        let directory = directory.join(hex::encode(&Sha256::digest([&*self.version, ptx].concat())[..16]));
        let (tool, cached) = (|name| Command::new(self.directory.join(name)), directory.join("whole.fatbin"));
        let failed = |cause: std::io::Error| format!("{}: {cause}", directory.display());
        if !cached.exists() {
            std::fs::create_dir_all(&directory)
                .and_then(|()| std::fs::write(directory.join("kernel.ptx"), ptx))
                .map_err(failed)?;
            let image = |number: &u32| {
                let (target, file) = (format!("sm_{number}"), format!("{number}.cubin"));
                run(tool("ptxas").current_dir(&directory).args(["-arch", &target, "-o", &file, "kernel.ptx"]))?;
                Ok(format!("--image3=kind=elf,sm={number},file={file}"))
            };
            let images = self.architectures.par_iter().map(image).collect::<Result<Vec<_>, String>>()?;
            run(tool("fatbinary").current_dir(&directory).args(["--64", "--create", "kernel.fatbin"]).args(images))?;
            std::fs::rename(directory.join("kernel.fatbin"), &cached).map_err(failed)?;
        }
        std::fs::read(&cached).map_err(failed)
    }
}

/// Gives all the PTX of `bundle` a fatbin, if the tools are found. The PTX serves without, so a failure only warns.
pub(crate) fn add(bundle: &mut Bundle, directory: &Path, warnings: &mut Vec<String>) {
    let Some(tools) = Tools::find() else { return };
    let forms = bundle.built_in.values_mut().chain(bundle.named.values_mut()).map(|entry| &mut entry.forms);
    let traced = forms.filter_map(|forms| Some((&forms.ptx.as_ref()?.text, &mut forms.fatbin)));
    for (ptx, fatbin) in traced.chain(bundle.appended.ptx.as_ref().ok().zip(Some(&mut bundle.appended.fatbin))) {
        match tools.assemble(ptx, directory) {
            Ok(bytes) => *fatbin = Some(bytes),
            Err(cause) => {
                return warnings
                    .push(format!("the driver will have to compile PTX, as no fatbin could be made: {cause}"));
            }
        }
    }
}
