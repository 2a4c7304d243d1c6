//! Prints a directory for `LD_LIBRARY_PATH` that holds the stand-in under the names given, or under all of them.

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let names: Vec<&str> = arguments.iter().map(String::as_str).collect();
    println!(
        "{}",
        anylane_stand_in::install(if names.is_empty() { &anylane_stand_in::NAMES } else { &names })?.display()
    );
    Ok(())
}
