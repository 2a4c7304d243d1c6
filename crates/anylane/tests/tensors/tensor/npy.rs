//! Reads and writes files whose bytes are laid out here, from NumPy's description of the format.

use std::fs;
use std::path::Path;

use anylane::prelude::*;
use anylane::tensor::{DType, NpyFile, Tensor};

use super::twin::Twin;
use crate::support::Random;

fn with_header(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length_bytes = if version == 1 { 2 } else { 4 };
    let length = (8 + length_bytes + header.len() + 1).next_multiple_of(64) - 8 - length_bytes;
    let padded = [header, &" ".repeat(length - header.len() - 1), "\n"].concat();
    [b"\x93NUMPY", &[version, 0][..], &length.to_le_bytes()[..length_bytes], padded.as_bytes(), data].concat()
}

fn array(type_string: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    with_header(1, &format!("{{'descr': '{type_string}', 'fortran_order': False, 'shape': {shape}, }}"), data)
}

/// Calls `work` with the path of a file that holds `bytes`, and checks that a failure names the file in one line.
fn with_file<T>(bytes: &[u8], work: impl FnOnce(&Path) -> Result<T>) -> Result<T, String> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("input.npy");
    fs::write(&path, bytes).unwrap();
    work(&path)
        .map_err(|error| error.to_string())
        .inspect_err(|message| assert!(message.contains("input.npy: ") && !message.contains('\n'), "{message}"))
}

fn cpu() -> Session {
    Session::on(&Device::cpu()).unwrap()
}

fn load(path: &Path) -> Result<(Vec<usize>, Vec<f64>)> {
    Tensor::load_npy(&cpu(), path).map(|tensor| Twin::of(&tensor)).map(|Twin { shape, values }| (shape, values))
}

fn write(path: &Path, shape: &[usize], values: &[f64]) -> Result<()> {
    Tensor::from_slice(&cpu(), values, shape)?.save_npy(path)
}

fn read(bytes: &[u8]) -> (Vec<usize>, Vec<f64>) {
    with_file(bytes, load).unwrap()
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = with_file(bytes, |path| NpyFile::open(path).map(drop)).unwrap_err();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn every_type_in_either_byte_order() {
    let cases: [(&str, &[u8], f64); 13] = [
        ("b1", &[0], 0.0),
        ("b1", &[2], 1.0),
        ("i1", &[0xfe], -2.0),
        ("u1", &[0xfe], 254.0),
        ("i2", &[0xff, 0xfe], -2.0),
        ("u2", &[0xff, 0xfe], 65_534.0),
        ("i4", &[0xff, 0xff, 0xff, 0xfe], -2.0),
        ("u4", &[0x80, 0, 0, 0], 2_147_483_648.0),
        ("i8", &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe], -2.0),
        ("u8", &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xfe], 18_446_744_073_709_551_616.0),
        ("f2", &[0xc1, 0x00], -2.5),
        ("f4", &[0xc0, 0x20, 0, 0], -2.5),
        ("f8", &[0xc0, 0x04, 0, 0, 0, 0, 0, 0], -2.5),
    ];
    for (name, big_endian, value) in cases {
        let little_endian: Vec<u8> = big_endian.iter().rev().copied().collect();
        for (order, bytes) in [('>', big_endian), ('<', &little_endian)] {
            let file = array(&format!("{order}{name}"), "(3,)", &bytes.repeat(3));
            assert_eq!(read(&file), (vec![3], vec![value; 3]), "{order}{name}");
        }
    }
}

#[test]
fn a_file_keeps_its_type_but_for_short_integers() {
    use DType::*;
    for (name, dtype) in [("b1", Bool), ("i1", I8), ("i2", I32), ("u2", U32), ("u8", U64), ("f2", F16), ("f8", F64)] {
        let file = with_file(&array(&format!("<{name}"), "(2, 0)", &[]), |path| NpyFile::open(path)).unwrap();
        assert_eq!(
            (file.dtype(), file.element_size().to_string(), file.shape()),
            (dtype, name[1..].into(), &[2, 0][..])
        );
    }
}

#[test]
fn every_header_version_and_spelling() {
    for version in 1..=3 {
        for header in [
            "{'descr': '|u1', 'fortran_order': False, 'shape': (1, 2), }",
            "{'descr': '|u1', 'fortran_order': False, 'shape': (1L, 2L), }",
            "{\"shape\":(1,2,),\n\"fortran_order\":False,\"descr\":\"|u1\"}",
        ] {
            assert_eq!(read(&with_header(version, header, &[5, 6])), (vec![1, 2], vec![5.0, 6.0]), "{header}");
        }
    }
}

#[test]
fn scalars_empty_arrays_and_trailing_bytes() {
    assert_eq!(read(&array("|u1", "()", &[7])), (vec![], vec![7.0]));
    assert_eq!(read(&array("<f4", "(3, 0, 2)", &[])), (vec![3, 0, 2], vec![]));
    assert_eq!(read(&array("|u1", "(1,)", &[7, 8, 9])), (vec![1], vec![7.0]));
}

#[test]
fn fortran_order_of_any_rank() {
    let shapes: [&[usize]; 8] =
        [&[], &[5], &[2, 3], &[0, 3], &[150, 131], &[2, 3, 4], &[1, 3, 1, 2], &[17, 2, 3, 4, 18]];
    for shape in shapes {
        let count: usize = shape.iter().product();
        // Each element holds its own position in C order.
        let position = |mut rest: usize| {
            let mut position = 0;
            for (axis, length) in shape.iter().enumerate() {
                position += rest % length * shape[axis + 1..].iter().product::<usize>();
                rest /= length;
            }
            position as u32
        };
        let data: Vec<u8> = (0..count).flat_map(|stored| position(stored).to_le_bytes()).collect();
        let axes: String = shape.iter().map(|length| format!("{length}, ")).collect();
        let file = with_header(1, &format!("{{'descr': '<u4', 'fortran_order': True, 'shape': ({axes})}}"), &data);
        assert_eq!(read(&file), (shape.to_vec(), (0..count).map(|index| index as f64).collect()));
    }
}

#[test]
fn a_file_cut_anywhere_is_truncated() {
    let file = array("<f4", "(2, 2)", &[0; 16]);
    (1..file.len()).for_each(|length| assert_refused(&file[..length], "truncated"));
}

#[test]
fn claims_are_checked_before_allocating() {
    assert_refused(&array("|u1", "(65535, 65535)", &[0; 8]), "claims 4294836225 bytes");
    assert_refused(&array("<f8", "(4294967296, 4294967296)", &[]), "too large");
    assert_refused(&array("<f8", "(4294967296, 4294967296, 0)", &[]), "too large");
    assert_refused(&array("<f8", "(4611686018427387904,)", &[]), "too large");
    assert_refused(&array("<f8", "(99999999999999999999999999,)", &[]), "too large");
    assert_refused(&array("<f8", &format!("({})", "1, ".repeat(65)), &[0; 8]), "65 axes");
    assert_refused(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "4294967295 bytes long");
}

#[test]
fn malformed_headers_are_refused() {
    let nested = "(".repeat(20_000);
    for shape in ["(-1,)", "(1.5,)", "(0xffffffffff, 0xffffffffff)", "(1+1,)", "3", "(3", "None", "('a\\'',)", &nested]
    {
        assert_refused(&array("<f4", shape, &[0; 64]), "malformed");
    }
    assert_refused(&with_header(1, "{'descr': '<f4', 'shape': ()}", &[0; 4]), "fortran_order");
    assert_refused(&with_header(1, "", &[]), "malformed");
    assert_refused(&with_header(4, "{}", &[]), "version 4.0");
}

#[test]
fn fuzzed_files_are_read_or_refused() {
    let (file, mut random, mut accepted) = (array("<i2", "(2, 2)", &[0; 16]), Random::new(1), 0);
    for position in 0..72 {
        for byte in *b"\0\n\xff'\"\\([{9L" {
            let mut damaged = file.clone();
            damaged[position] = byte;
            accepted += usize::from(with_file(&damaged, load).is_ok());
        }
    }
    accepted += (0..super::fuzz_rounds(1000)).filter(|_| with_file(&random.damage(&file), load).is_ok()).count();
    assert!(accepted > 0);
}

#[test]
fn other_types_are_refused_by_name() {
    for (type_string, cause) in [
        ("<c8", "complex"),
        ("|O", "pickled"),
        ("|O8", "pickled"),
        ("<U3", "strings"),
        ("|S3", "strings"),
        ("<f12", "long double"),
        ("<f16", "long double"),
        ("<M8[ns]", "dates"),
        ("<m8", "dates"),
        ("|V2", "raw bytes"),
        ("<x4", "unknown type"),
    ] {
        assert_refused(&array(type_string, "(1,)", &[0; 32]), cause);
    }
    let records = "{'descr': [('é', '<f4', (2,))], 'fortran_order': False, 'shape': (1,), }";
    assert_refused(&with_header(3, records, &[0; 8]), "structured");
}

#[test]
fn other_files_are_refused_by_name() {
    assert_refused(b"", "empty");
    assert_refused(b"1.0, 2.0\n3.0, 4.0\n", "text");
    assert_refused(b"PK\x03\x04\x2d\0\0\0\0\0", ".npz");
    assert_refused(b"\x80\x04\x95\0\0\0\0\0\0", "pickle");
    assert_refused(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS");
    assert_refused(b"\x89PNG\r\n\x1a\n", "not a .npy file");
    let directory = tempfile::tempdir().unwrap();
    assert!(load(directory.path()).unwrap_err().to_string().contains("is a directory"));
    assert!(load(&directory.path().join("absent.npy")).unwrap_err().to_string().contains("absent.npy: cannot open"));
}

#[test]
fn a_written_file_follows_the_format() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("output.npy");
    Tensor::from_slice(&cpu(), &[1f32, -2.5], &[1, 2]).unwrap().save_npy(&path).unwrap();
    let bytes = fs::read(&path).unwrap();
    assert!(bytes.starts_with(b"\x93NUMPY\x01\x00"));
    assert_eq!(bytes[10 + usize::from(bytes[8])..], [1.0, -2.5].map(f32::to_ne_bytes).concat());
    for (shape, values) in [(vec![], vec![3.0]), (vec![2], vec![3.0, 4.0]), (vec![2, 0], vec![])] {
        write(&path, &shape, &values).unwrap();
        assert_eq!(load(&path).unwrap(), (shape, values));
    }
    for &dtype in DType::ALL.iter().filter(|&&dtype| dtype != DType::BF16) {
        let twin = Twin::random(&mut Random::new(1), &[3, 5], dtype, -100.0..100.0);
        twin.view(&cpu(), dtype).save_npy(&path).unwrap();
        let read = match dtype {
            DType::I16 => DType::I32,
            DType::U16 => DType::U32,
            _ => dtype,
        };
        twin.assert_is(&Tensor::load_npy(&cpu(), &path).unwrap(), read);
    }
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
}

#[test]
fn a_failed_write_leaves_the_old_file() {
    let directory = tempfile::tempdir().unwrap();
    let (path, values) = (directory.path().join("output.npy"), [1.0]);
    fs::write(&path, "old").unwrap();
    crate::support::assert_refused(Tensor::zeros(&cpu(), &[1], DType::BF16).unwrap().save_npy(&path), -1, &["bf16"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert!(write(directory.path(), &[1], &values).unwrap_err().to_string().contains("is a directory"));
    assert!(
        write(&directory.path().join("absent/c.npy"), &[1], &values)
            .unwrap_err()
            .to_string()
            .contains("c.npy: cannot write")
    );
}

#[cfg(unix)]
mod unix {
    use std::io::{Read, Write};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::path::PathBuf;

    use super::*;

    fn descriptor_path(file: &impl AsRawFd) -> PathBuf {
        format!("/dev/fd/{}", file.as_raw_fd()).into()
    }

    #[test]
    fn a_pipe_is_read_and_its_length_checked() {
        let through_pipe = |bytes: Vec<u8>| {
            let (reader, mut writer) = std::io::pipe().unwrap();
            writer.write_all(&bytes).unwrap();
            drop(writer);
            load(&descriptor_path(&reader))
        };
        assert_eq!(through_pipe(array("|u1", "(2,)", &[1, 2])).unwrap(), (vec![2], vec![1.0, 2.0]));
        assert!(through_pipe(array("|u1", "(65535, 65535)", &[1, 2])).unwrap_err().to_string().contains("holds 2"));
    }

    #[test]
    fn an_open_descriptor_is_written_in_place() {
        let (values, mut bytes) = ([1.5], Vec::new());
        let (mut reader, writer) = std::io::pipe().unwrap();
        write(&descriptor_path(&writer), &[1], &values).unwrap();
        drop(writer);
        reader.read_to_end(&mut bytes).unwrap();
        assert_eq!(read(&bytes), (vec![1], vec![1.5]));

        let redirected = tempfile::NamedTempFile::new().unwrap();
        write(&descriptor_path(&redirected), &[1], &values).unwrap();
        assert_eq!(redirected.as_file().metadata().unwrap().len(), bytes.len() as u64);
    }

    #[test]
    fn links_are_followed_and_permissions_kept() {
        let directory = tempfile::tempdir().unwrap();
        let [link, target, ordinary] = ["link", "target", "ordinary"].map(|name| directory.path().join(name));
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        symlink("target", &link).unwrap();
        fs::write(&ordinary, "").unwrap();
        write(&link, &[], &[1.0]).unwrap();
        assert_eq!(mode(&target), mode(&ordinary));

        fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
        write(&link, &[], &[2.0]).unwrap();
        assert!(link.is_symlink());
        assert_eq!((mode(&target), load(&target).unwrap().1), (0o640, vec![2.0]));
    }
}
