//! ONNX Runtime as a back end: its library, and a device for each execution provider. Its driver is the CPU's.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anylane_core::{Error, ErrorExt, Result};
use ort::environment::Environment;
use ort::ep::{self, ExecutionProvider, ExecutionProviderDispatch};
use ort::logging::LogLevel;
use ort::session::builder::SessionBuilder;

use super::{Adapters, cpu, leak};

/// The variable that `ort` itself reads.
const PATH: &str = "ORT_DYLIB_PATH";

struct Provider {
    name: &'static str,
    is_built_in: fn() -> ort::Result<bool>,
    options: fn() -> ExecutionProviderDispatch,
}

macro_rules! provider {
    ($name:literal, $provider:ty $(, $($options:tt)*)?) => {
        Provider {
            name: $name,
            is_built_in: <$provider>::is_available,
            options: || <$provider>::default()$($($options)*)?.build().error_on_failure(),
        }
    };
}

/// The best first. Core ML comes after the CPU, since it may compute in half precision without saying so.
const PROVIDERS: [Provider; 6] = [
    provider!("CUDA", ep::CUDA, .with_tf32(false)),
    provider!("MIGraphX", ep::MIGraphX),
    provider!("ROCm", ep::ROCm),
    provider!("DirectML", ep::DirectML),
    provider!("the CPU", ep::CPU, .with_arena_allocator(true)),
    provider!("Core ML", ep::CoreML),
];

struct Runtime {
    environment: Environment,
    /// Those that start, in the order of their devices.
    providers: Vec<&'static Provider>,
}

/// Nothing of `ort` may be called before `init_from` has succeeded: without its library, it panics.
fn load_library() -> Result<Environment, String> {
    let named = std::env::var_os(PATH).filter(|path| !path.is_empty());
    let usual: &[&str] = match std::env::consts::OS {
        "windows" => &["onnxruntime.dll"],
        "macos" => &["libonnxruntime.dylib"],
        _ => &["libonnxruntime.so.1", "libonnxruntime.so"],
    };
    let files = named.map_or_else(|| usual.iter().map(PathBuf::from).collect(), |path| vec![path.into()]);
    let mut reasons = Vec::new();
    for file in files {
        // Opening a pipe would wait for ever.
        if file.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            reasons.push(format!("{} is not a file", file.display()));
            continue;
        }
        match ort::init_from(&file) {
            Ok(builder) => {
                let log = |_, _: &str, _: &str, _: &str, message: &str| log::debug!("ONNX Runtime: {message}");
                let built = builder.with_name("anylane").with_telemetry(false).with_logger(Arc::new(log)).build();
                let environment = built.map_err(|error| format!("ONNX Runtime did not start: {error}"))?;
                environment.set_log_level(LogLevel::Warning);
                return Ok(environment);
            }
            Err(ort::LoadDynamicError::Dlopen { error, path }) => {
                let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
                reasons.push(format!("cannot load {} ({cause})", path.display()));
            }
            Err(ort::LoadDynamicError::BadVersion { version_str, path }) => {
                let (file, oldest) = (path.display(), ort::MINOR_VERSION);
                reasons.push(format!("{file} is version {version_str}, and the oldest that serves is 1.{oldest}"));
            }
            Err(other) => reasons.push(format!("{} is not ONNX Runtime: {other}", file.display())),
        }
    }
    Err(format!("{}; {PATH} names ONNX Runtime's library", reasons.join("; ")))
}

fn builder(environment: &Environment, provider: &Provider) -> ort::Result<SessionBuilder> {
    // DirectML requires that memory patterns are off.
    let builder = SessionBuilder::new(environment)?.with_memory_pattern(provider.name != "DirectML")?;
    Ok(builder.with_execution_providers([(provider.options)()])?)
}

fn runtime() -> Result<&'static Runtime, String> {
    static RUNTIME: LazyLock<Result<Runtime, String>> = LazyLock::new(|| {
        let environment = load_library()?;
        let starts = |provider: &&Provider| {
            let warn = |error: &ort::Error| log::warn!("passing over ONNX Runtime on {}: {error}", provider.name);
            (provider.is_built_in)().unwrap_or(false) && builder(&environment, provider).inspect_err(warn).is_ok()
        };
        let providers: Vec<_> = PROVIDERS.iter().filter(starts).collect();
        if providers.is_empty() {
            return Err("ONNX Runtime loaded, but none of its execution providers starts".into());
        }
        Ok(Runtime { environment, providers })
    });
    RUNTIME.as_ref().map_err(Clone::clone)
}

pub(super) fn adapters() -> Adapters {
    let adapter = |provider: &&Provider| leak(cpu::adapter(format!("ONNX Runtime on {}", provider.name)));
    Ok(runtime()?.providers.iter().map(adapter).collect())
}

/// A failure of ONNX Runtime, with its `OrtErrorCode`.
pub fn ort_error<R>(error: ort::Error<R>) -> Error {
    let status = ort::sys::OrtErrorCode::from(error.code()) as i32;
    Error::driver("run", false, status, format_args!("ONNX Runtime: {}", error.message().trim()))
}

/// The options of ONNX Runtime for its device at `ordinal`, on so many threads.
pub fn ort_session(ordinal: usize, threads: usize) -> Result<SessionBuilder> {
    let runtime = runtime().map_err(|reason| Error::unavailable("run", reason))?;
    let builder = builder(&runtime.environment, runtime.providers[ordinal]).map_err(ort_error)?;
    builder.with_intra_threads(threads).map_err(ort_error)
}
