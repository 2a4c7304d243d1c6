//! The one error type.

use std::fmt::Display;

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad class of a failure's cause.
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

/// The cause of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// -1: a shape or an argument, or a misuse of the kernel language.
    InvalidArgument,
    /// -2: a size limit.
    LimitExceeded,
    /// -3: operands from different contexts.
    DifferentContexts,
    /// -4: an output that aliases an input.
    Aliasing,
    /// -5: the back end is absent, or the context has failed.
    Unavailable,
    /// -6: host memory ran out.
    OutOfMemory,
    /// -7: the call was cancelled.
    Cancelled,
    /// -8: bytes or text that encode no number or point.
    InvalidEncoding,
    /// -9: a point that is not on its curve.
    NotOnCurve,
    /// -10: a point outside its group of prime order.
    NotInSubgroup,
    /// -11: a file cannot be read or written, or is damaged.
    File,
    /// -12: an operator or a type that Anylane lacks.
    Unsupported,
    /// -13: a bug in Anylane.
    Internal,
    /// 10000 + status: a driver failed with this status.
    Driver(i32),
    /// 10000 + status: a driver ran out of memory or of another resource, with this status.
    DriverResources(i32),
    /// 20000 + status: a BLAS library failed with this status.
    Blas(i32),
}

impl ErrorKind {
    fn classified(self) -> (i32, ErrorCategory) {
        use ErrorCategory::{Resource, Runtime, Validation};
        match self {
            Self::InvalidArgument => (-1, Validation),
            Self::LimitExceeded => (-2, Resource),
            Self::DifferentContexts => (-3, Validation),
            Self::Aliasing => (-4, Validation),
            Self::Unavailable => (-5, Runtime),
            Self::OutOfMemory => (-6, Resource),
            Self::Cancelled => (-7, ErrorCategory::Cancelled),
            Self::InvalidEncoding => (-8, Validation),
            Self::NotOnCurve => (-9, Validation),
            Self::NotInSubgroup => (-10, Validation),
            Self::File => (-11, ErrorCategory::File),
            Self::Unsupported => (-12, Validation),
            Self::Internal => (-13, Runtime),
            Self::Driver(status) => (10_000 + status, Runtime),
            Self::DriverResources(status) => (10_000 + status, Resource),
            Self::Blas(status) => (20_000 + status, ErrorCategory::Blas),
        }
    }
}

/// A failure, with the operation that met it and its cause.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    operation: &'static str,
    kind: ErrorKind,
    index: Option<usize>,
    message: String,
}

impl Error {
    /// The call that failed, such as `"matmul"`.
    pub fn operation(&self) -> &str {
        self.0.operation
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The broad class of the cause.
    pub fn category(&self) -> ErrorCategory {
        self.kind().classified().1
    }

    /// A stable number for the cause, which each [`ErrorKind`] gives.
    pub fn code(&self) -> i32 {
        self.kind().classified().0
    }

    /// The driver's or BLAS library's own status, if one of them failed.
    pub fn native_code(&self) -> Option<i32> {
        match self.kind() {
            ErrorKind::Driver(status) | ErrorKind::DriverResources(status) | ErrorKind::Blas(status) => Some(status),
            _ => None,
        }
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

macro_rules! constructors {
    ($($name:ident: $kind:ident),*) => {$(
        #[doc = concat!("An [`ErrorKind::", stringify!($kind), "`].")]
        fn $name(operation: &'static str, message: impl Display) -> Self {
            Self::new(ErrorKind::$kind, operation, &message)
        }
    )*};
}

/// Makes errors, and says where they were met. Users of `anylane` do not see it.
pub trait ErrorExt: Sized {
    /// A failure of `operation`.
    fn new(kind: ErrorKind, operation: &'static str, message: &dyn Display) -> Self;

    constructors!(
        argument: InvalidArgument, limit: LimitExceeded, different_contexts: DifferentContexts, unavailable: Unavailable,
        encoding: InvalidEncoding, off_curve: NotOnCurve, outside_group: NotInSubgroup, file: File, unsupported: Unsupported
    );

    /// An [`ErrorKind::OutOfMemory`].
    fn host_memory(operation: &'static str, bytes: usize) -> Self {
        Self::new(ErrorKind::OutOfMemory, operation, &format_args!("the host cannot allocate {bytes} bytes"))
    }

    /// An [`ErrorKind::Internal`].
    fn internal(operation: &'static str, message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, operation, &format_args!("{INTERNAL}{message}"))
    }

    /// The failure of a driver, which may have `run_out` of a resource.
    fn driver(operation: &'static str, run_out: bool, status: i32, message: impl Display) -> Self {
        let kind = if run_out { ErrorKind::DriverResources(status) } else { ErrorKind::Driver(status) };
        Self::new(kind, operation, &message)
    }

    /// The same failure, as that of one item of a batch.
    #[must_use]
    fn at(self, index: usize) -> Self;

    /// The same failure, with where it was met in front of its cause.
    #[must_use]
    fn within(self, place: impl Display) -> Self;

    /// The same failure, reported as that of the call which the user made.
    #[must_use]
    fn during(self, operation: &'static str) -> Self;
}

/// How the message of an [`ErrorKind::Internal`] starts.
pub const INTERNAL: &str = "internal error: ";

impl ErrorExt for Error {
    #[cold]
    fn new(kind: ErrorKind, operation: &'static str, message: &dyn Display) -> Self {
        Self(Box::new(Details { operation, kind, index: None, message: message.to_string() }))
    }

    fn at(mut self, index: usize) -> Self {
        self.0.index = Some(index);
        self.within(format_args!("at index {index}"))
    }

    fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    fn during(mut self, operation: &'static str) -> Self {
        self.0.operation = operation;
        self
    }
}

/// Runs `work` as the user's call `operation`.
#[inline]
pub fn during<T>(operation: &'static str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    work().map_err(|error| error.during(operation))
}

impl std::error::Error for Error {}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.0.operation, self.0.message)
    }
}

// `main` and `unwrap` print an error with `Debug`, so that form leads with the message too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self} ({:?}, code {})", self.category(), self.code())
    }
}
