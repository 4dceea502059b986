//! The URL of a destination. Paths are literal, as in Hadoop: `%2F` is three characters.

use std::fmt::{self, Display};
use std::path::Path;

use super::{KINDS, Kind};
use crate::model::{Context, Error, Result, printable, suggestion};

const FILE: &str = "file";
const HDFS: &str = "hdfs";

/// `Display` gives a URL that [`Location::parse`] reads back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    scheme: &'static str,
    authority: String,
    /// Absolute, with no empty or `.` component.
    path: String,
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = split_scheme(text) else { return Self::local(text) };
        let Some(kind) = kind_of(scheme) else {
            let known = KINDS.iter().flat_map(|kind| kind.schemes.iter().copied());
            let message = format!("no store has the scheme `{scheme}`");
            return Err(Error::config(message).hint(suggestion(scheme, known)));
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None => ("", rest),
        };
        let scheme = kind.schemes[0];
        // A secret key may hold a slash, which moves the `@` into the path.
        if authority.contains('@') || path.contains('@') && !has_valid_port(authority) {
            return Err(Error::config(format!("the {scheme}:// URL holds a user name or a key"))
                .hint("give those as options of the store, in [stores.NAME]"));
        }
        let wrong = |cause: &str, hint: String| {
            Err(Error::config(format!("`{}` {cause}", printable(text))).hint(hint))
        };
        if scheme == FILE {
            return match authority {
                "" | "localhost" => Self::local(path),
                _ => wrong("names a host", "write file:///PATH, with three slashes".to_owned()),
            };
        }
        if !rest.starts_with("//") || authority.is_empty() && scheme != HDFS {
            return wrong("names no cluster or bucket", format!("write {scheme}://NAME/PATH"));
        }
        if !has_valid_port(authority) || authority.contains([',', ' ']) {
            let hint = "write NAME or HOST:PORT; several NameNodes go in `namenodes`";
            return wrong("has no valid name or address after the //", hint.to_owned());
        }
        if path.split('/').any(|name| name == "..") {
            return wrong("has `..` in its path", "write the path in full".to_owned());
        }
        Ok(Self { scheme, authority: authority.to_owned(), path: tidy(path) })
    }

    fn local(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::config("the destination is empty").hint("give a path or a URL"));
        }
        let path = std::path::absolute(text).context(|| format!("cannot resolve {text}"))?;
        let path = path.to_str().ok_or_else(|| {
            Error::config(format!("{} is not a UTF-8 path", path.display()))
                .hint("choose another directory")
        })?;
        Ok(Self { scheme: FILE, authority: String::new(), path: tidy(path) })
    }

    /// The name of the store: `None` for a local path, and empty for `hdfs:///PATH`.
    pub fn authority(&self) -> Option<&str> {
        (self.scheme != FILE).then_some(&self.authority)
    }

    pub fn local_path(&self) -> Option<&Path> {
        (self.scheme == FILE).then(|| Path::new(&self.path))
    }

    pub fn is_hdfs(&self) -> bool {
        self.scheme == HDFS
    }

    #[must_use]
    pub fn join(&self, relative: &str) -> Self {
        Self { path: tidy(&format!("{}/{relative}", self.path)), ..self.clone() }
    }

    /// As a metastore wants it.
    pub fn hadoop_url(&self) -> String {
        format!("{}://{}{}", self.kind().hadoop_scheme, self.authority, self.path)
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// The top directory of the same store.
    pub(super) fn top(&self) -> Self {
        Self { path: "/".to_owned(), ..self.clone() }
    }

    pub(super) fn kind(&self) -> &'static Kind {
        kind_of(self.scheme).expect("a location is made with a registered scheme")
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

fn kind_of(scheme: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.schemes.iter().any(|known| known.eq_ignore_ascii_case(scheme)))
}

/// One slash is enough: Hadoop writes `file:/path`, and `hdfs:/path` is a slip, not a directory.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_word = !scheme.is_empty()
        && scheme.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-'));
    (is_word && rest.starts_with('/')).then_some((scheme, rest))
}

/// Splits `host:port`, where the host may be `[::1]`.
pub(super) fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    }
}

pub(super) fn has_valid_port(authority: &str) -> bool {
    let (host, port) = split_port(authority);
    port.is_none_or(|port| !host.is_empty() && port.parse::<u16>().is_ok())
}

fn tidy(path: &str) -> String {
    let names: Vec<&str> = path.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    format!("/{}", names.join("/"))
}
