//! `anylane matmul`, on files that another reader and writer of NumPy's format handles.

use std::fs::{self, File};
use std::process::Command;

use npyz::{AutoSerialize, Deserialize, NpyFile, WriteOptions, WriterBuilder};
use tempfile::TempDir;

use crate::support::{Expect, anylane, backends};

/// A directory of NumPy files.
pub struct Files(TempDir);

impl Files {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn write<T: AutoSerialize>(&self, name: &str, shape: &[u64], values: impl IntoIterator<Item = T>) {
        let file = File::create(self.path(name)).unwrap();
        let mut writer = WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd().unwrap();
        writer.extend(values).unwrap();
        writer.finish().unwrap();
    }

    /// Writes 1, 2, 3 and so on.
    pub fn count(&self, name: &str, shape: &[u64]) {
        self.write(name, shape, (1..=shape.iter().product()).map(|n: u64| n as f32));
    }

    fn matmul(&self, options: &str) -> Command {
        let mut command = anylane(&format!("matmul a.npy b.npy -o c.npy {options}"));
        command.current_dir(&self.0);
        command
    }

    fn product<T: Deserialize>(&self) -> (Vec<u64>, Vec<T>) {
        self.read("c.npy")
    }

    pub fn read<T: Deserialize>(&self, name: &str) -> (Vec<u64>, Vec<T>) {
        let file = NpyFile::new(File::open(self.path(name)).unwrap()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }
}

#[test]
fn matrices_vectors_batches_and_empty_axes_multiply_as_in_numpy() {
    let cases: [([&[u64]; 3], &[f32]); 8] = [
        ([&[2, 3], &[3, 2], &[2, 2]], &[22.0, 28.0, 49.0, 64.0]),
        ([&[2, 3], &[3], &[2]], &[14.0, 32.0]),
        ([&[3], &[3, 2], &[2]], &[22.0, 28.0]),
        ([&[3], &[3], &[]], &[14.0]),
        ([&[2, 1, 1, 2], &[2, 2, 1], &[2, 2, 1, 1]], &[5.0, 11.0, 11.0, 25.0]),
        ([&[2], &[2, 2, 1], &[2, 1]], &[5.0, 11.0]),
        ([&[2, 0], &[0, 1], &[2, 1]], &[0.0, 0.0]),
        ([&[0, 2], &[2, 3], &[0, 3]], &[]),
    ];
    let files = Files::new();
    for backend in backends() {
        for ([a, b, c], expected) in cases {
            files.count("a.npy", a);
            files.count("b.npy", b);
            let printed = files.matmul(&format!("--backend {backend}")).exits(0);
            assert_eq!(files.product(), (c.to_vec(), expected.to_vec()), "{a:?} x {b:?} on {backend}");
            assert!(printed.results.is_empty() && printed.messages.contains(&format!("on {backend}:0")));
        }
    }
}

#[test]
fn wide_integers_and_floats_are_multiplied_in_f64() {
    let files = Files::new();
    files.write("a.npy", &[1, 2], [(1 << 24) + 1, -1]);
    files.count("b.npy", &[2, 1]);
    let messages = files.matmul("--backend cpu").env("ANYLANE_CAPABILITIES", "serial").exits(0).messages;
    assert_eq!(files.product(), (vec![1, 1], vec![16_777_215.0f64]));
    assert!(messages.contains("f64") && messages.contains("; serial;"), "{messages}");
}

#[test]
fn integers_are_multiplied_exactly_or_refused() {
    let files = Files::new();
    let cases: [([i64; 2], [i64; 2], Option<i64>); 5] = [
        ([3, -4], [5, 6], Some(-9)),
        ([94_906_267, 0], [94_906_267, 0], Some(9_007_199_515_875_289)),
        ([i64::MAX, i64::MAX - 1], [3, -3], Some(3)),
        ([i64::MAX, 1], [1, 1], None),
        ([1 << 62, 0], [1 << 62, 0], None),
    ];
    for backend in backends() {
        for (a, b, expected) in cases {
            files.write("a.npy", &[1, 2], a);
            files.write("b.npy", &[2, 1], b);
            let mut call = files.matmul(&format!("--backend {backend}"));
            match expected {
                Some(sum) => {
                    assert_eq!((call.exits(0).results, files.product()), (String::new(), (vec![1, 1], vec![sum])))
                }
                None => call.refuses(1, &["overflows i64"]),
            }
        }
    }
    files.write("a.npy", &[1], [u64::MAX]);
    files.write("b.npy", &[1], [1u8]);
    files.matmul("--backend cpu").exits(0);
    assert_eq!(files.product(), (vec![], vec![u64::MAX]));
}

#[test]
fn only_an_array_is_overwritten_and_a_dash_is_standard_output() {
    let files = Files::new();
    files.count("a.npy", &[2]);
    let call = |output: &str| {
        let mut command = anylane(&format!("matmul a.npy a.npy --backend cpu -o {output}"));
        command.current_dir(&files.0);
        command
    };
    let key =
        fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../anylane/tests/fixtures/tfhe-default-client.v1")).unwrap();
    for (name, contents, cause) in
        [("client.key", &key[..], "client key"), ("key.npy", &key, "client key"), ("notes", b"mine", "other than")]
    {
        fs::write(files.path(name), contents).unwrap();
        call(name).refuses(1, &[name, cause, "overwritten"]);
        assert!(fs::read(files.path(name)).unwrap() == contents);
    }
    [(); 2].iter().for_each(|()| drop(call("product").exits(0)));
    assert_eq!(call("-").output().unwrap().stdout, fs::read(files.path("product")).unwrap());
    assert!(files.read("product") == (vec![], vec![5f32]) && !files.path("-").exists());
}

#[test]
fn a_failure_names_the_file_and_the_cause_and_keeps_the_output() {
    let files = Files::new();
    fs::write(files.path("c.npy"), "precious").unwrap();
    let refuses = |words: &[&str]| {
        files.matmul("--backend cpu").refuses(1, words);
        assert_eq!(fs::read(files.path("c.npy")).unwrap(), b"precious");
    };
    files.count("a.npy", &[2, 2, 3]);
    refuses(&["b.npy", "cannot open"]);
    fs::write(files.path("b.npy"), "1,2,3\n4,5,6\n").unwrap();
    refuses(&["b.npy"]);
    files.count("b.npy", &[4, 5]);
    refuses(&["a.npy [2, 2, 3]", "b.npy [4, 5]", "inner sizes"]);
    files.count("b.npy", &[3, 3, 1]);
    refuses(&["a.npy", "b.npy", "batch sizes"]);
    files.count("b.npy", &[]);
    refuses(&["b.npy []", "scalar"]);

    files.count("b.npy", &[3, 5]);
    let whole = fs::read(files.path("b.npy")).unwrap();
    fs::write(files.path("b.npy"), &whole[..whole.len() - 1]).unwrap();
    refuses(&["b.npy", "truncated"]);

    files.count("a.npy", &[1 << 30, 0]);
    files.count("b.npy", &[0, 1 << 30]);
    refuses(&["a.npy", "b.npy"]);
    assert_eq!(fs::read_dir(&files.0).unwrap().count(), 3);
}

#[test]
fn an_output_that_cannot_be_written_is_named() {
    let files = Files::new();
    files.count("a.npy", &[2]);
    anylane("matmul a.npy a.npy -o missing/c.npy").current_dir(&files.0).refuses(1, &["missing/c.npy", "cannot write"]);
}
