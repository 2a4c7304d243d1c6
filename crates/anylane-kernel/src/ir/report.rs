//! What a kernel tells its host: lines to print, and failures. They pass through a last, hidden argument of `u32`s.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::Type;

/// A text with gaps for scalars. In the argument, a *record* of it is its number, the invocation's, and the words of
/// those scalars.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Report {
    /// What it means for the launch.
    pub kind: ReportKind,
    /// The text before each scalar, and that scalar's type.
    pub parts: Vec<(String, Type)>,
    /// The text after the last.
    pub end: String,
}

/// Why a kernel reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ReportKind {
    /// To print a line.
    Line,
    /// An assertion has failed.
    Assertion,
    /// Its loops without a bound have reached a GPU's cap.
    Cap,
}

impl Report {
    /// The word that counts the words of the lines' records.
    pub const CURSOR: u32 = 0;
    /// The word that is set once a failure has been recorded. That record follows it.
    pub const FAILED: u32 = 1;
    /// The most words of lines in one launch.
    pub const LOG_WORDS: u32 = 1 << 18;

    /// The words of a record.
    pub fn words(&self) -> u32 {
        2 + self.parts.iter().map(|(_, ty)| ty.bits() / 32).sum::<u32>()
    }

    /// Where the lines' records start.
    pub fn log_start(reports: &[Self]) -> u32 {
        Self::FAILED + 1 + reports.iter().map(Self::words).max().unwrap_or(0)
    }

    /// The length of the argument.
    pub fn argument_len(reports: &[Self]) -> usize {
        let prints = reports.iter().any(|report| report.kind == ReportKind::Line);
        (Self::log_start(reports) + if prints { Self::LOG_WORDS } else { 0 }) as usize
    }

    /// The text, with the scalars that have these words.
    pub fn text(&self, words: &[u32]) -> String {
        let (mut text, mut words) = (String::new(), words.iter().map(|&word| u64::from(word)));
        for (before, ty) in &self.parts {
            let bits =
                words.by_ref().take(ty.bits() as usize / 32).zip([0, 32]).fold(0, |bits, (word, at)| bits | word << at);
            _ = match ty {
                Type::Bool => write!(text, "{before}{}", bits != 0),
                Type::U32 | Type::U64 => write!(text, "{before}{bits}"),
                Type::I32 => write!(text, "{before}{}", bits as i32),
                Type::I64 => write!(text, "{before}{}", bits as i64),
                Type::F32 => write!(text, "{before}{}", f32::from_bits(bits as u32)),
                Type::F64 => write!(text, "{before}{}", f64::from_bits(bits)),
            };
        }
        text + &self.end
    }
}
