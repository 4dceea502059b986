//! One error type, classed by what the caller should do about it.

use std::fmt::{self, Display};
use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Response {
    /// Likely to pass unaided: an outage, a timeout, a full disk.
    Retry,
    /// Needs an operator: a wrong key, a missing permission.
    FixConfig,
    /// Stored or received bytes are not what they should be.
    SuspectData,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub response: Response,
    /// The operation, the path and the cause. Never a secret.
    pub message: String,
    /// What the user can do next.
    pub hint: Option<String>,
    /// The config key at fault, so that the message can point at its line.
    pub key: Option<&'static str>,
}

impl Error {
    fn new(response: Response, message: impl Into<String>) -> Self {
        Self { response, message: message.into(), hint: None, key: None }
    }

    pub fn retry(message: impl Into<String>) -> Self {
        Self::new(Response::Retry, message)
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Response::FixConfig, message)
    }

    pub fn suspect(message: impl Into<String>) -> Self {
        Self::new(Response::SuspectData, message)
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    #[must_use]
    pub fn key(self, key: &'static str) -> Self {
        Self { key: Some(key), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}

/// An [`Error`] keeps its class on a trip through `Read` or `Write`.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{NotADirectory, PermissionDenied, ReadOnlyFilesystem};
        match error.downcast::<Self>() {
            Ok(ours) => ours,
            Err(error) => match error.kind() {
                PermissionDenied | ReadOnlyFilesystem | NotADirectory => {
                    Self::config(error.to_string())
                }
                _ => Self::retry(error.to_string()),
            },
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Puts the operation in front of a cause.
pub trait Context<T> {
    fn context<D: Display>(self, operation: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, operation: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let error = error.into();
            Error { message: format!("{}: {}", operation(), error.message), ..error }
        })
    }
}

/// A hint for a misspelt name: the nearest known one, else all of them.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let unknown = unknown.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&unknown, name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("expected one of: {}", known.join(", ")),
        None => "there are none to choose from".to_owned(),
    }
}

/// Escapes what could drive a terminal or forge a line of our own log.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
