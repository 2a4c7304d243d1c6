//! Early returns for bad arguments and damaged files, after `anyhow`'s macros of the same names.

/// Returns an error with a formatted message. The first argument is the name of the operation that was given an
/// invalid argument, or a function that makes an error of a message.
macro_rules! bail {
    ($operation:literal, $($message:tt)+) => {
        return Err(<anylane_core::Error as anylane_core::ErrorExt>::argument($operation, format_args!($($message)+)))
    };
    ($error:path, $($message:tt)+) => {
        return Err($error(format_args!($($message)+)))
    };
}

/// As `bail!`, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        if !$condition {
            bail!($($error)+);
        }
    };
}
