//! `anylane run`, and ONNX Runtime's library.

#[allow(dead_code)]
#[path = "../../../anylane/tests/tensors/onnx/writer.rs"]
pub mod writer;

use std::fs;
use std::process::Command;

use anylane::prelude::*;

use self::writer::{FLOAT, Graph};
use crate::matmul::Files;
use crate::support::{Expect, anylane, backends, is_present};

fn files(graph: Graph) -> Files {
    let files = Files::new();
    fs::write(files.path("model.onnx"), graph.file(13)).unwrap();
    files.count("a=1.npy", &[2, 2]);
    files.count("b.npy", &[2]);
    files
}

fn run(files: &Files, arguments: &str) -> Command {
    let mut command = anylane(&format!("run model.onnx {arguments}"));
    command.current_dir(files.path(""));
    command
}

fn two_inputs() -> Graph {
    Graph::default().input("a", FLOAT, &[-1, 2]).input("b", FLOAT, &[2])
}

#[test]
fn each_output_becomes_a_file() {
    let files =
        files(two_inputs().nodes("sum = Add a b; product = MatMul a b").output("sum", FLOAT).output("product", FLOAT));
    let lists = ["--input a=a=1.npy --input b=b.npy", "--input b=b.npy a=a=1.npy"];
    for (backend, inputs) in
        backends().chain(is_present(Backend::Onnx).then_some(Backend::Onnx)).zip(lists.iter().cycle())
    {
        let printed = run(&files, &format!("{inputs} -o new/{backend} --backend {backend}")).exits(0);
        assert_eq!(files.read(&format!("new/{backend}/sum.npy")), (vec![2, 2], vec![2f32, 4.0, 4.0, 6.0]));
        assert_eq!(files.read(&format!("new/{backend}/product.npy")), (vec![2], vec![5f32, 11.0]));
        assert!(
            printed.results.starts_with("sum: f32[2, 2] in ") && printed.messages.contains(&format!("on {backend}:0"))
        );
    }
}

#[test]
fn sequences_small_types_and_the_profile() {
    const BF16: i64 = 16;
    let graph = Graph::default()
        .input("a", FLOAT, &[2, 2])
        .input("b", BF16, &[2])
        .nodes("parts = SplitToSequence a; c = Neg b");
    let files = files(graph.sequence("parts", FLOAT).output("c", BF16));
    let printed = run(&files, "--input a=a=1.npy b=b.npy -o out --backend cpu --profile").exits(0);
    assert_eq!(files.read("out/parts.1.npy"), (vec![1, 2], vec![3f32, 4.0]));
    assert_eq!(files.read("out/c.npy"), (vec![2], vec![-1f32, -2.0]));
    assert!(printed.messages.contains("1  SplitToSequence"), "{}", printed.messages);
}

#[test]
fn the_names_of_outputs_stay_inside_the_directory() {
    let names = ["../up", "/root", "a/b", "A_b"];
    let graph =
        names.iter().fold(two_inputs(), |graph, name| graph.nodes(&format!("{name} = Neg b")).output(name, FLOAT));
    let files = files(graph);
    run(&files, "--input a=a=1.npy b=b.npy -o out --backend cpu").exits(0);
    let mut written: Vec<_> =
        fs::read_dir(files.path("out")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    written.sort();
    assert_eq!(written, [".._up.npy", "A_b-2.npy", "_root.npy", "a_b.npy"]);
}

#[test]
fn wrong_calls_inputs_and_models_are_named() {
    let good = files(two_inputs().nodes("y = Add a b").output("y", FLOAT));
    run(&good, "--input b.npy -o out").refuses(2, &["NAME=X.npy"]);
    run(&good, "--input b=b.npy -o out").refuses(1, &["\"a\" is missing", "a: f32[n, 2]"]);
    run(&good, "--input a=b.npy b=b.npy -o out").refuses(1, &["\"a\" is f32[2]"]);
    run(&good, "--input a=absent.npy -o out").refuses(1, &["absent.npy"]);
    run(&good, "--input a=a=1.npy b=b.npy -o b.npy").refuses(1, &["b.npy", "directory"]);
    assert!(!good.path("out").exists());
    let printed = run(&good, "--input a=a=1.npy b=b.npy -o - --backend cpu").output().unwrap().stdout;
    assert_eq!(npyz::NpyFile::new(&printed[..]).unwrap().into_vec::<f32>().unwrap(), [2.0, 4.0, 4.0, 6.0]);
    run(&files(two_inputs().nodes("y = StringSplit a").output("y", FLOAT)), "-o out")
        .refuses(1, &["model.onnx", "operator StringSplit"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_wrong_library_of_onnx_runtime_is_named() {
    const OLD: &str = "static const void *api(unsigned version) { return 0; }
        static const char *version(void) { return \"1.9.0\"; }
        static const void *base[] = {api, version};
        const void *OrtGetApiBase(void) { return base; }";
    let files = Files::new();
    fs::write(files.path("text.so"), "not a library").unwrap();
    for (name, source) in [("old.so", OLD), ("other.so", "int other;")] {
        fs::write(files.path("source.c"), source).unwrap();
        Command::new("cc").args(["-shared", "-fPIC", "source.c", "-o", name]).current_dir(files.path("")).exits(0);
    }
    Command::new("mkfifo").arg(files.path("pipe.so")).exits(0);
    let cases = [
        ("absent.so", "No such file"),
        ("text.so", "cannot load"),
        ("other.so", "is not ONNX Runtime"),
        ("old.so", "1.9.0"),
        ("pipe.so", "not a file"),
    ];
    for (name, reason) in cases {
        let path = files.path(name);
        anylane("check --backend onnx").env("ORT_DYLIB_PATH", &path).refuses(1, &[path.to_str().unwrap(), reason]);
    }
}
