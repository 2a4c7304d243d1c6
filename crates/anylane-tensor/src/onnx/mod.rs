//! ONNX models. A file is read into a graph, simplified, fused and placed on a device; or it goes to ONNX Runtime.

mod census;
mod fuse;
mod graph;
mod needs;
mod operators;
mod port;
mod program;
pub(crate) mod proto;
mod read;
mod simplify;
pub(crate) mod types;
mod weights;

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use anylane_core::Result;
use anylane_runtime::Session;
use anylane_runtime::internal::context;
use prost::Message;

pub use self::port::{Outputs, Port};
use self::program::Program;
use self::weights::Folder;
use crate::files::{Source, damaged, with_path};
use crate::tensor::during;
use crate::{Tensor, vendor};

/// The limit of Protocol Buffers. A larger model keeps its weights in other files.
const LARGEST_FILE: u64 = 1 << 31;

/// An ONNX model with its weights on a session's device. Many threads may run it at once.
pub struct Model {
    session: Session,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    engine: Engine,
}

enum Engine {
    Own(Program),
    #[cfg(feature = "onnx")]
    Vendor(vendor::runtime::Loaded),
}

/// The graph, and the version of the standard operators.
fn parse(path: &Path) -> Result<(proto::Graph, i64)> {
    match path.metadata() {
        Ok(metadata) if !metadata.is_file() && !metadata.is_dir() => {
            return Err(damaged("this is a pipe or a device, not a file"));
        }
        Ok(metadata) if metadata.len() > LARGEST_FILE => {
            return Err(damaged("it is over the 2 GiB that an ONNX file can hold"));
        }
        _ => {}
    }
    let bytes = prost::bytes::Bytes::from(Source::open(path)?.up_to(LARGEST_FILE)?);
    let usual =
        if bytes.is_empty() { "the file is empty" } else { "this is not an ONNX model, or it is truncated or damaged" };
    let foreign = || damaged(Source::impostor(&bytes).unwrap_or(usual));
    if census::parts(&bytes).ok_or_else(foreign)? > census::MOST_PARTS {
        return Err(damaged(format_args!("it has over {} nodes, names and attributes", census::MOST_PARTS)));
    }
    let proto::Model { graph, opsets, .. } = proto::Model::decode(bytes.clone()).map_err(|_| foreign())?;
    let opset = opsets.iter().find(|opset| needs::is_standard(&opset.domain)).map_or(0, |opset| opset.version);
    Ok((graph.filter(|graph| !graph.outputs.is_empty() && !opsets.is_empty()).ok_or_else(foreign)?, opset))
}

impl Model {
    /// Reads a model, and any external data in its folder.
    ///
    /// If it needs operators or types that Anylane lacks, the error names them all. On the `Onnx` back end the whole
    /// model goes to ONNX Runtime, with all of its operators.
    pub fn load(session: &Session, path: impl AsRef<Path>) -> Result<Self> {
        with_path("load", path.as_ref(), || Self::from_file(session, path.as_ref()))
    }

    fn from_file(session: &Session, path: &Path) -> Result<Self> {
        let ((mut graph, opset), folder) = (parse(path)?, Folder::of(path));
        let weights: HashSet<&str> = graph.initializers.iter().map(|stored| stored.name.as_str()).collect();
        graph.inputs.retain(|input| !weights.contains(input.name.as_str()));
        needs::check(&graph, (!vendor::is_wanted(session)).then_some(opset))?;
        let ports = |values: &[proto::Value]| values.iter().map(Port::new).collect::<Result<Vec<_>>>();
        let (inputs, outputs) = (ports(&graph.inputs)?, ports(&graph.outputs)?);
        #[cfg(feature = "onnx")]
        if vendor::is_wanted(session) {
            graph
                .tensors()
                .filter(|stored| stored.is_external)
                .try_for_each(|stored| folder.locate(stored).map(drop))?;
            drop(graph);
            let engine = Engine::Vendor(vendor::runtime::Loaded::from_file(session, path)?);
            return Ok(Self { session: session.clone(), inputs, outputs, engine });
        }
        let mut graph = read::graph(graph, opset, folder)?;
        simplify::run(&mut graph)?;
        fuse::run(&mut graph, session)?;
        Ok(Self { session: session.clone(), inputs, outputs, engine: Engine::Own(Program::new(session, graph)?) })
    }

    /// What [`run`](Self::run) takes. A weight that the file also lists as an input is a constant, and is not here.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What [`run`](Self::run) gives.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// A handle to the context that it belongs to.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Runs it on a tensor for each input, in any order. The tensors and the results are in the model's session.
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
        during("run", || {
            let inputs = port::matched(&self.inputs, inputs)?;
            inputs.iter().try_for_each(|input| context(&self.session).owns(input.session()))?;
            let results = match &self.engine {
                Engine::Own(program) => program.run(inputs)?,
                #[cfg(feature = "onnx")]
                Engine::Vendor(loaded) => loaded.run(&self.session, &inputs)?,
            };
            let named = |(port, result): (&Port, Tensor)| match result.dtype() {
                dtype if dtype == port.dtype() => Ok((port.name().to_owned(), result)),
                dtype => Err(damaged(format_args!("the model declares the output {port}, and computes {dtype}"))),
            };
            self.outputs.iter().zip(results).map(named).collect::<Result<_>>().map(Outputs)
        })
    }

    /// The operators that Anylane's own kernels run, in alphabetical order.
    pub fn operators() -> Vec<&'static str> {
        let mut names: Vec<_> = operators::all().map(|operator| operator.name).collect();
        names.sort_unstable();
        names
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |ports: &[Port]| ports.iter().map(Port::to_string).collect::<Vec<_>>().join(", ");
        write!(f, "Model({}) -> ({}) on {}", list(&self.inputs), list(&self.outputs), self.session.device())
    }
}
