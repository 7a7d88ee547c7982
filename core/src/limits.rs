//! The sizes past which input is refused.

/// The largest file that is read.
pub const FILE_BYTES: usize = 256 << 20;

/// The most code points in a document.
pub const DOCUMENT_CHARS: usize = 10_000_000;

/// The most code points in a question.
pub const QUESTION_CHARS: usize = 2_000;

/// The most that a PDF's streams, other than its images, may unpack to together.
pub const PDF_STREAM_BYTES: usize = 1 << 30;
