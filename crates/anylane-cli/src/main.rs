//! The `anylane` program.

fn main() -> std::process::ExitCode {
    anylane_cli::main()
}
