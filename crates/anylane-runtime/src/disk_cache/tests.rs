//! The cache's promises, each on a directory of its own.

use anylane_core::{Error, ErrorExt};
use tempfile::TempDir;

use super::*;

fn cache(most_bytes: u64) -> (TempDir, Cache) {
    let home = tempfile::tempdir().unwrap();
    let directory = home.path().join("anylane/kernels");
    (home, Cache { directory, most_bytes })
}

fn binary(name: &str) -> Vec<u8> {
    name.bytes().cycle().take(100).collect()
}

/// The header, the binary and the checksum.
const ENTRY_BYTES: u64 = 44 + 100 + 32;

impl Cache {
    /// Asks for the kernel `name`, and says whether it was stored.
    #[track_caller]
    fn hits(&self, name: &str) -> bool {
        let load = |stored: &[u8]| {
            assert_eq!(stored, binary(name));
            Ok(true)
        };
        self.load_or_build(&[name.as_bytes()], load, || Ok((false, Some(binary(name))))).unwrap()
    }

    fn path(&self, name: &str, ending: &str) -> PathBuf {
        self.directory.join(Key::new(&[name.as_bytes()]).file_name(ending))
    }

    fn files(&self) -> usize {
        fs::read_dir(&self.directory).map_or(0, Iterator::count)
    }
}

fn age(path: &Path, hours: u32) {
    let file = File::options().append(true).create(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(3600) * hours).unwrap();
}

#[test]
fn a_binary_is_built_once_and_stored_in_the_format() {
    let (_home, cache) = cache(MOST_BYTES);
    assert_eq!(["a", "a", "b", "a", "b"].map(|name| cache.hits(name)), [false, true, false, true, true]);
    let entry = fs::read(cache.path("a", ENTRY)).unwrap();
    assert_eq!((entry.len() as u64, cache.files()), (ENTRY_BYTES, 2));
    assert!(entry.starts_with(b"ANYLANEK\x01\0\0\0") && entry.ends_with(&Sha256::digest(&entry[..144])));
}

#[test]
fn the_borders_between_the_parts_of_a_key_count() {
    let keys: [&[&[u8]]; 4] = [&[b"ab", b"c"], &[b"a", b"bc"], &[b"abc"], &[b"abc", b""]];
    assert_eq!(keys.iter().map(|key| Key::new(key).0).collect::<std::collections::HashSet<_>>().len(), 4);
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let (_home, cache) = cache(1000);
    assert!(!cache.hits("a") && !cache.hits("b"));
    let [whole, another] = ["a", "b"].map(|name| fs::read(cache.path(name, ENTRY)).unwrap());
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    let later_format = [&flipped(9)[..144], &Sha256::digest(&flipped(9)[..144])].concat();
    let damaged = (0..whole.len()).flat_map(|at| [flipped(at), whole[..at].to_vec()]);
    for entry in damaged.chain([another, later_format, whole.repeat(2), whole.repeat(10)]) {
        fs::write(cache.path("a", ENTRY), entry).unwrap();
        assert!(!cache.hits("a") && cache.hits("a"));
    }
}

#[test]
fn a_binary_that_the_driver_refuses_is_replaced() {
    let (_home, cache) = cache(MOST_BYTES);
    let refuse = |_: &[u8]| Err(Error::argument("load", "refused"));
    for stored in ["old", "a"] {
        assert_eq!(cache.load_or_build(&[b"a"], refuse, || Ok((7, Some(binary(stored))))).unwrap(), 7);
    }
    assert!(cache.hits("a"));
}

#[test]
fn a_failed_build_or_one_without_a_binary_stores_nothing() {
    let (_home, cache) = cache(MOST_BYTES);
    let failed = cache.load_or_build(&[b"a"], |_| Ok(0), || Err(Error::argument("build", "refused")));
    assert_eq!(failed.unwrap_err().operation(), "build");
    assert_eq!(cache.load_or_build(&[b"a"], |_| Ok(0), || Ok((7, None))).unwrap(), 7);
    assert_eq!(cache.files(), 0);
}

#[test]
fn the_least_recently_used_entries_go_first() {
    let (_home, cache) = cache(3 * ENTRY_BYTES);
    for (name, hours) in [("a", 3), ("b", 2), ("c", 1)] {
        assert!(!cache.hits(name));
        age(&cache.path(name, ENTRY), hours);
    }
    assert!(cache.hits("a") && !cache.hits("d"));
    assert_eq!(["a", "b", "c", "d"].map(|name| cache.path(name, ENTRY).exists()), [true, false, true, true]);
}

#[test]
fn an_entry_larger_than_the_cache_is_not_stored() {
    let (_home, cache) = cache(ENTRY_BYTES - 1);
    assert!(!cache.hits("a") && !cache.hits("a"));
    assert_eq!(cache.files(), 0);
}

#[test]
fn only_our_own_entries_and_stale_temporaries_are_removed() {
    let (_home, cache) = cache(ENTRY_BYTES);
    assert!(!cache.hits("a"));
    let [stale, fresh] = ["1-1.partial", "1-2.partial"].map(|ending| cache.path("a", ending));
    let mut foreign = ["notes.kernel", "1.2.partial", "abc"].map(|name| cache.directory.join(name)).to_vec();
    foreign.extend([cache.path("a", "kernel.bak"), cache.path("a", "txt")]);
    for path in foreign.iter().chain([&stale, &cache.path("a", ENTRY)]) {
        fs::write(path, [0; 1000]).unwrap();
        age(path, 2);
    }
    age(&fresh, 0);
    assert!(!cache.hits("b") && cache.hits("b"));
    assert!(foreign.iter().chain([&fresh]).all(|path| path.exists()));
    assert!(!stale.exists() && !cache.path("a", ENTRY).exists());
}

#[test]
fn a_place_that_cannot_be_written_costs_only_time() {
    let (home, cache) = cache(MOST_BYTES);
    fs::write(home.path().join("anylane"), "a file in the way").unwrap();
    assert!(!cache.hits("a") && !cache.hits("a"));

    fs::remove_file(home.path().join("anylane")).unwrap();
    fs::create_dir_all(cache.path("a", ENTRY)).unwrap();
    assert!(!cache.hits("a") && !cache.hits("a"));
    assert_eq!(cache.files(), 1, "no temporary file stays");
}

#[cfg(unix)]
#[test]
fn entries_are_private_and_a_read_only_cache_still_serves() {
    use std::os::unix::fs::PermissionsExt;
    let (_home, cache) = cache(MOST_BYTES);
    let (entry, directory) = (&cache.path("a", ENTRY), &cache.directory);
    let set_mode = |path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    assert!(!cache.hits("a"));
    assert_eq!([entry, directory].map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777), [0o600, 0o700]);
    set_mode(entry, 0o666);
    assert!(!cache.hits("a"), "anyone could have written it");

    set_mode(entry, 0o400);
    set_mode(directory, 0o500);
    assert!(cache.hits("a") && !cache.hits("b"));
    set_mode(directory, 0o700);
}

#[test]
fn the_environment_says_where_it_is() {
    let under = |variables: &[(&str, &Path)]| {
        directory(|name| variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.into()))
    };
    let (home, _) = cache(0);
    let homes = [("HOME", home.path()), ("LOCALAPPDATA", home.path())];
    assert!(under(&homes).is_some_and(|path| path.starts_with(&home) && path.ends_with("anylane/kernels")));
    for (chosen, expected) in [("", None), ("off", None), ("OFF", None), ("here", Some("here".into()))] {
        assert_eq!(under(&[homes[0], homes[1], ("ANYLANE_CACHE", chosen.as_ref())]), expected);
    }
    assert_eq!([under(&[]), under(&[("HOME", &home.path().join("missing"))])], [None, None]);
    if cfg!(target_os = "linux") {
        assert_eq!(under(&[homes[0], ("XDG_CACHE_HOME", "/caches".as_ref())]), Some("/caches/anylane/kernels".into()));
        let relative = under(&[homes[0], ("XDG_CACHE_HOME", "relative".as_ref())]);
        assert_eq!(relative, Some(home.path().join(".cache/anylane/kernels")));
    }
}

/// Starts copies of itself, which store, read and evict the same few entries.
#[test]
fn several_processes_share_it() {
    const SHARED: &str = "ANYLANE_TEST_SHARED_CACHE";
    if let Some(directory) = std::env::var_os(SHARED) {
        let cache = Cache { directory: directory.into(), most_bytes: 4 * ENTRY_BYTES };
        for turn in 0..1000 {
            let name = (turn * turn % 11).to_string();
            cache.hits(&name);
            let entry = fs::read(cache.path(&name, ENTRY));
            assert!(entry.ok().is_none_or(|entry| entry.len() as u64 == ENTRY_BYTES), "an entry was seen in part");
        }
        return;
    }
    let (_home, cache) = cache(0);
    let start = |_| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        command.arg("several_processes_share_it").env(SHARED, &cache.directory);
        command.stdout(std::process::Stdio::piped()).spawn().unwrap()
    };
    for output in [(); 4].map(start).map(|child| child.wait_with_output().unwrap()) {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    assert!((1..=4).contains(&cache.files()), "{} files", cache.files());
}
