//! The build script of a crate that has only an FFT.

fn main() {
    let source = anylane_build::SourceBuilder::new().add_fft::<blstrs::Scalar>();
    anylane_build::generate(&source);
}
