//! The one error type.

use std::fmt::Display;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorCategory {
    /// The call was wrong: a shape, an argument, or a kernel that breaks a rule of the language.
    Validation,
    /// A limit was passed, or memory ran out.
    Resource,
    /// A device or its driver is absent, or failed.
    Runtime,
    /// A vendor's BLAS library failed.
    Blas,
    /// The caller's hook asked for the work to stop.
    Cancelled,
    /// A file cannot be read or written, or does not hold what it should.
    File,
}

/// A failure, with the operation that met it and its cause.
#[derive(Clone, thiserror::Error)]
#[error("{}: {}", .0.operation, .0.message)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    operation: &'static str,
    category: ErrorCategory,
    code: i32,
    native_code: Option<i32>,
    index: Option<usize>,
    message: String,
}

impl Error {
    /// The call that failed, such as `"matmul"`.
    pub fn operation(&self) -> &str {
        self.0.operation
    }

    /// What kind of thing went wrong.
    pub fn category(&self) -> ErrorCategory {
        self.0.category
    }

    /// A stable number for the cause.
    ///
    /// | Code | Cause |
    /// |---|---|
    /// | -1 | a shape or an argument |
    /// | -2 | a size limit |
    /// | -3 | operands from different contexts |
    /// | -4 | an output that aliases an input |
    /// | -5 | the context is unavailable |
    /// | -6 | host memory ran out |
    /// | -7 | the call was cancelled |
    /// | -8 | bytes or text that encode no number or point |
    /// | -9 | a point that is not on its curve |
    /// | -10 | a point outside its group of prime order |
    /// | -11 | a file cannot be read or written, or is damaged |
    /// | -12 | a model needs what Anylane lacks |
    /// | 10000 + status | a driver failed |
    /// | 20000 + status | a BLAS library failed |
    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// The driver's or BLAS library's own status, if one of them failed.
    pub fn native_code(&self) -> Option<i32> {
        self.0.native_code
    }

    /// Which item of a batch failed, if the failure is that of one item.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    /// The cause in words, without the operation's name.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

/// Constructors for Anylane's own crates.
#[doc(hidden)]
impl Error {
    #[cold]
    fn new(operation: &'static str, category: ErrorCategory, code: i32, message: impl Display) -> Self {
        Self(Box::new(Details {
            operation,
            category,
            code,
            native_code: None,
            index: None,
            message: message.to_string(),
        }))
    }

    pub fn argument(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -1, message)
    }

    pub fn limit(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Resource, -2, message)
    }

    pub fn different_contexts(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -3, message)
    }

    pub fn unavailable(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Runtime, -5, message)
    }

    pub fn host_memory(operation: &'static str, bytes: usize) -> Self {
        Self::new(operation, ErrorCategory::Resource, -6, format_args!("the host cannot allocate {bytes} bytes"))
    }

    pub fn cancelled(operation: &'static str) -> Self {
        Self::new(operation, ErrorCategory::Cancelled, -7, "the caller cancelled it")
    }

    pub fn encoding(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -8, message)
    }

    pub fn off_curve(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -9, message)
    }

    pub fn outside_group(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -10, message)
    }

    pub fn file(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::File, -11, message)
    }

    pub fn unsupported(operation: &'static str, message: impl Display) -> Self {
        Self::new(operation, ErrorCategory::Validation, -12, message)
    }

    pub fn driver(operation: &'static str, category: ErrorCategory, status: i32, message: impl Display) -> Self {
        let mut error = Self::new(operation, category, 10_000 + status, message);
        error.0.native_code = Some(status);
        error
    }

    pub fn blas(operation: &'static str, status: i32, message: impl Display) -> Self {
        let mut error = Self::new(operation, ErrorCategory::Blas, 20_000 + status, message);
        error.0.native_code = Some(status);
        error
    }

    /// The same failure, as that of one item of a batch.
    #[must_use]
    pub fn at(mut self, index: usize) -> Self {
        self.0.index = Some(index);
        self.within(format_args!("at index {index}"))
    }

    /// The same failure, with where it was met in front of its cause.
    #[must_use]
    pub fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// The same failure, reported as that of the call which the user made.
    #[must_use]
    pub fn during(mut self, operation: &'static str) -> Self {
        self.0.operation = operation;
        self
    }
}

// `main` and `unwrap` print an error with `Debug`, so that form leads with the message too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self} ({:?}, code {})", self.0.category, self.0.code)
    }
}
