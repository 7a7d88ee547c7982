//! Everything that can go wrong in the core, each case naming its cause.

use crate::limits;

/// A result whose error is this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a document, a question, a model or a device could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The document holds nothing to read.
    #[error("the document is empty")]
    EmptyDocument,
    /// The bytes are a binary format, or text in a legacy encoding.
    #[error(
        "the file is binary, or its text is not UTF-8; use PDF, DOCX, EPUB, HTML or UTF-8 text"
    )]
    NotText,
    /// The file is past [`limits::FILE_BYTES`].
    #[error("the file is larger than the limit of {} MB", limits::FILE_BYTES >> 20)]
    FileTooLarge,
    /// A file's compressed parts are past this many bytes.
    #[error("the file unpacks to more than the limit of {} MB", .0 >> 20)]
    UnpacksTooLarge(usize),
    /// Reading stopped at [`limits::DOCUMENT_CHARS`].
    #[error("the file has more text than the limit of {} characters", limits::DOCUMENT_CHARS)]
    TooMuchText,
    /// The file breaks its format's rules.
    #[error("the file is damaged or incomplete: {0}")]
    Damaged(String),
    /// The file needs a password or a licence.
    #[error("the file is encrypted; save a copy without its password or DRM")]
    Encrypted,
    /// No page of a PDF has text.
    #[error("no page has text to read, so this is probably a scan; run OCR on it first")]
    Scanned,
    /// The file is in Office's binary container.
    #[error(
        "the file is in an old Office format, or is encrypted; save it as DOCX without a password"
    )]
    OldOrLockedOffice,
    /// The file is a ZIP of something else.
    #[error("the file is an archive, but neither DOCX nor EPUB")]
    OtherArchive,
    /// The text is past [`limits::DOCUMENT_CHARS`].
    #[error("the document has {0} characters; the limit is {max}", max = limits::DOCUMENT_CHARS)]
    DocumentTooLong(usize),
    /// The question holds nothing to read.
    #[error("the question is empty")]
    EmptyQuestion,
    /// The question is past [`limits::QUESTION_CHARS`].
    #[error("the question has {0} characters; the limit is {max}", max = limits::QUESTION_CHARS)]
    QuestionTooLong(usize),
    /// The budget is not a share.
    #[error("the budget must be a share above 0 and at most 1, not {0}")]
    Budget(f32),
    /// The two exclude each other.
    #[error("every match is marked without a budget, so give only one of the two")]
    AllWithBudget,
    /// A model's files are damaged, or describe something unsupported.
    #[error("{0}")]
    Model(String),
    /// A prompt and its output do not fit the model.
    #[error(
        "the prompt has {prompt} tokens and the output may have {output}, but the model's context is {context}"
    )]
    PromptTooLong {
        /// The prompt's tokens.
        prompt: usize,
        /// The most tokens to be written.
        output: usize,
        /// The most that the model allows together.
        context: usize,
    },
    /// Whoever asked no longer wants the result.
    #[error("the work was cancelled")]
    Cancelled,
    /// A pack is damaged, or comes from a newer release.
    #[error("{0}")]
    Pack(String),
    /// A GPU was asked for, and none can be used.
    #[error("no usable GPU: {0}")]
    NoGpu(String),
    /// The device failed while it computed.
    #[error("the device failed: {0}")]
    Device(String),
}

impl Error {
    /// Wraps a library's complaint about the part of a model named by `what`.
    pub(crate) fn model<E: std::fmt::Display>(what: &str) -> impl Fn(E) -> Self {
        move |cause| Self::Model(format!("{what}: {cause}"))
    }

    pub(crate) fn damaged(cause: impl std::fmt::Display) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub(crate) fn device(cause: impl std::fmt::Display) -> Self {
        Self::Device(cause.to_string())
    }
}
