//! halo2curves's FFT.

use halo2curves::bn256::Fr;
use halo2curves::fft::best_fft;

/// The elements are in Montgomery form. It runs on this library's own rayon pool, which gets one thread.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halo2curves_fft(log_len: u32, values: *mut Fr, root: *const Fr) {
    static POOL: std::sync::LazyLock<rayon::ThreadPool> = std::sync::LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build().unwrap()
    });
    let (values, root) = unsafe { (std::slice::from_raw_parts_mut(values, 1 << log_len), *root) };
    POOL.install(|| best_fft(values, root, log_len));
}
