//! Files and inputs that are wrong, and external data.

use std::fs;

use anylane::onnx::Model;
use anylane::prelude::*;
use anylane::tensor::{DType, Tensor};

use super::load;
use super::writer::{FLOAT, Graph, INT64, bytes, number};
use crate::support::{Executor, assert_refused};

on!(wrong_inputs_are_named: serial, webgpu, onnx);
on!(external_data_stay_in_the_folder: serial, onnx);
on!(onnx_runtime_has_its_own_operators: onnx);

fn cpu() -> Session {
    Session::on(&Device::cpu()).unwrap()
}

fn with(nodes: &str) -> Graph {
    Graph::default().input("x", FLOAT, &[-1, 2]).nodes(nodes).output("y", FLOAT)
}

#[test]
fn all_that_is_lacking_is_named() {
    let graph =
        with("a = StringSplit x; b = com.microsoft.MoE a; c = Cast b to=14; d = Relu c mood=1; y = ImageDecoder d")
            .input("text", 8, &[1]);
    let words = [
        "model.onnx",
        "operator StringSplit",
        "operator ImageDecoder",
        "com.microsoft.MoE",
        "complex64",
        "type string",
        "attribute mood of Relu",
        "`--backend onnx`",
    ];
    assert_refused(load(&cpu(), &graph.file(13)), -12, &words);
    for opset in [6, 30] {
        assert_refused(load(&cpu(), &with("y = Relu x").file(opset)), -12, &[&format!("opset {opset}"), "7 to 29"]);
    }
    assert!((7..=29).all(|opset| load(&cpu(), &with("y = Relu x").file(opset)).is_ok()));
    let manual = include_str!("../../../../../docs/models.md").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(Model::operators().is_sorted() && manual.contains(&format!(": {}.", Model::operators().join(", "))));
}

#[test]
fn operators_within_a_branch_are_named() {
    let graph = with("z = Relu x").with_graphs("y = If z", &[("then_branch", &with("y = StringSplit x"))]);
    assert_refused(load(&cpu(), &graph.file(13)), -12, &["operator StringSplit"]);
}

#[test]
fn millions_of_empty_nodes_are_refused_before_they_take_memory() {
    let file = [with("y = Relu x").file(13), bytes(7, bytes(1, []).repeat(5 << 20))].concat();
    assert_refused(load(&cpu(), &file), -11, &["over 4194304 nodes"]);
}

#[test]
fn damaged_graphs_are_named() {
    let cases = [
        (with("a = Add x y; y = Relu a"), "cycle"),
        (with("y = Relu y"), "cycle"),
        (with("y = Relu lost"), "\"lost\""),
        (with("z = Relu x"), "\"y\""),
        (with("y = Relu x; y = Neg x"), "twice"),
        (with("y = Add x"), "inputs"),
        (with("y = Softmax x axis=0.5"), "axis"),
        (with("y = Add x w").floats("w", &[1 << 40], &[1.0]), "\"w\""),
        (with("y = Add x w").floats("w", &[-1], &[1.0]), "impossible"),
    ];
    for (graph, cause) in cases {
        assert_refused(load(&cpu(), &graph.file(13)), -11, &["model.onnx", cause]);
    }
    let file = with("y = Relu x").file(13);
    (1..file.len()).for_each(|len| assert_refused(load(&cpu(), &file[..len]), -11, &["not an ONNX model"]));
    for (file, cause) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<!DOCTYPE html>", "web page"),
    ] {
        assert_refused(load(&cpu(), file), -11, &[cause]);
    }
    assert_refused(Model::load(&cpu(), "."), -11, &["directory"]);
    assert_refused(Model::load(&cpu(), "absent.onnx"), -11, &["absent.onnx", "cannot open"]);
}

#[test]
fn nodes_in_any_order_and_long_chains_run() -> Result<()> {
    let chain: Vec<String> = (0..20_000).rev().map(|step| format!("v{} = Neg v{step}", step + 1)).collect();
    let graph = with(&format!("y = Relu v20000; {}; v0 = Identity x", chain.join("; ")));
    let model = load(&cpu(), &graph.file(13))?;
    assert_eq!(
        model.run(&[("x", &Tensor::from_slice(model.session(), &[-1f32, 2.0], &[1, 2])?)])?["y"].to_vec::<f32>()?,
        [0.0, 2.0]
    );
    Ok(())
}

#[test]
fn loading_does_not_compute_a_huge_constant() -> Result<()> {
    let graph =
        with("c = ConstantOfShape huge; e = Exp c; s = ReduceSum e; y = Add x s").integers("huge", &[1 << 24, 1 << 24]);
    let model = load(&cpu(), &graph.file(13))?;
    let refused = model.run(&[("x", &Tensor::zeros(model.session(), &[1, 2], DType::F32)?)]).unwrap_err();
    assert!(refused.category() == anylane::ErrorCategory::Resource && refused.message().contains("(Exp)"), "{refused}");
    Ok(())
}

fn wrong_inputs_are_named(session: &Executor) -> Result<()> {
    let model = load(session, &with("y = Gather x i").input("i", INT64, &[1]).file(13))?;
    assert_eq!(
        (model.inputs()[0].to_string(), model.inputs()[0].shape()),
        ("x: f32[n, 2]".into(), Some(&[None, Some(2)][..]))
    );
    let (x, index) = (Tensor::from_slice(session, &[1f32, 2.0, 3.0, 4.0], &[2, 2])?, |index: i64| {
        Tensor::from_slice(session, &[index], &[1])
    });
    let i = index(1)?;
    let outputs = model.run(&[("i", &i), ("x", &x.transpose(0, 1)?)])?;
    assert_eq!((outputs["y"].to_vec::<f32>()?, outputs.get("z").is_none()), (vec![2.0, 4.0], true));
    assert_refused(model.run(&[("x", &x)]), -1, &["\"i\" is missing", "x: f32[n, 2]; i: i64[1]"]);
    assert_refused(model.run(&[("x", &x), ("I", &i)]), -1, &["no input \"I\""]);
    assert_refused(model.run(&[("x", &x), ("i", &i), ("x", &x)]), -1, &["twice"]);
    assert_refused(model.run(&[("x", &x), ("i", &i.cast(DType::I32)?)]), -1, &["i32[1]", "i64[1]"]);
    assert_refused(model.run(&[("x", &x.reshape(&[1, 4])?), ("i", &i)]), -1, &["f32[1, 4]"]);
    assert_refused(model.run(&[("x", &x.to_session(&cpu())?), ("i", &i)]), -3, &["run"]);
    assert!(model.run(&[("x", &x), ("i", &index(77)?)]).unwrap_err().message().contains("77"));
    let is_right =
        || model.run(&[("x", &x), ("i", &i)]).and_then(|outputs| outputs["y"].to_vec::<f32>()).unwrap() == [3.0, 4.0];
    assert!(std::thread::scope(|scope| [(); 4]
        .map(|()| scope.spawn(is_right))
        .into_iter()
        .all(|thread| thread.join().unwrap())));
    Ok(())
}

fn external_data_stay_in_the_folder(session: &Executor) -> Result<()> {
    let root = tempfile::tempdir().unwrap();
    let (folder, data) = (root.path().join("model"), [0.0, 10.0, 20.0].map(f32::to_le_bytes).concat());
    fs::create_dir_all(folder.join("data")).unwrap();
    ["model/data/w.bin", "secret.bin"].iter().for_each(|name| fs::write(root.path().join(name), &data).unwrap());
    let run = |location: &str, offset: &str| {
        let entries = [("location", location), ("offset", offset), ("length", "8")]
            .map(|(key, value)| bytes(13, [bytes(1, key), bytes(2, value)].concat()));
        fs::write(
            folder.join("m.onnx"),
            with("y = Add x w").stored("w", FLOAT, &[2], [entries.concat(), number(14, 1)].concat()).file(13),
        )
        .unwrap();
        Model::load(session, folder.join("m.onnx"))?.run(&[("x", &Tensor::ones(session, &[1, 2], DType::F32)?)])?["y"]
            .to_vec::<f32>()
    };
    assert_eq!(run("data/w.bin", "4")?, [11.0, 21.0]);
    assert!(run("data/w.bin", "8").is_err() && run("data/w.bin", "-4").is_err());
    assert_refused(run("absent.bin", "0"), -11, &["absent.bin", "cannot be opened"]);
    assert_refused(run("data", "0"), -11, &["not a file"]);
    assert_refused(run("../secret.bin", "0"), -11, &["outside"]);
    assert_refused(run(root.path().join("secret.bin").to_str().unwrap(), "0"), -11, &["outside"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../secret.bin", folder.join("link.bin")).unwrap();
        assert_refused(run("link.bin", "0"), -11, &["outside"]);
    }
    Ok(())
}

fn onnx_runtime_has_its_own_operators(session: &Executor) -> Result<()> {
    let (model, x) = (
        load(session, &with("y = com.microsoft.Inverse x").file(13))?,
        Tensor::from_slice(session, &[1f32, 2.0, 3.0, 4.0], &[2, 2])?,
    );
    assert!((model.run(&[("x", &x)])?["y"].to_vec::<f32>()?[0] + 2.0).abs() < 1e-6);
    assert_eq!(session.stats().last_executor(), Some(anylane::Executor::OnnxRuntime));
    Ok(())
}
