//! The names that rotation gives to a log's older generations.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The name that `name` was rotated or compressed from, one step back.
pub fn source_name(name: &OsStr) -> Option<OsString> {
    let name = name.as_bytes();
    let source = match name.strip_suffix(b".gz") {
        Some(plain) => plain.to_vec(),
        None => before_stamp(name).map(<[u8]>::to_vec).or_else(|| without_inner_stamp(name))?,
    };
    source.iter().any(|&byte| byte != b'.').then(|| OsString::from_vec(source))
}

/// `a.log` from `a.log.1`, `a.log-20260301` or `a.log.2026-03-01T10`.
fn before_stamp(name: &[u8]) -> Option<&[u8]> {
    let in_stamp = |byte: &&u8| byte.is_ascii_digit() || b".-_:T".contains(byte);
    let run = name.len() - name.iter().rev().take_while(in_stamp).count();
    (run.max(1)..name.len()).find_map(|at| {
        let (source, stamp) = (&name[..at], &name[at + 1..]);
        let counter = !stamp.is_empty() && stamp.iter().all(u8::is_ascii_digit);
        let rotated = match name[at] {
            b'.' => counter || is_date(stamp),
            // `worker-1` is another log, and `worker.log-1` a generation.
            b'-' | b'_' => is_date(stamp) || (counter && source.ends_with(b".log")),
            _ => false,
        };
        rotated.then_some(source)
    })
}

/// `a.log` from `a.1.log` or `a-2026-03-01.log`.
fn without_inner_stamp(name: &[u8]) -> Option<Vec<u8>> {
    let (stem, extension) = name.split_at(memchr::memrchr(b'.', name)?);
    let source = before_stamp(stem)?;
    // The last part of an address or a version, as in `10.0.0.1.log`, is no counter.
    let numbered = source.last()?.is_ascii_digit() && !is_date(&stem[source.len() + 1..]);
    (!numbered).then(|| [source, extension].concat())
}

fn is_date(stamp: &[u8]) -> bool {
    let digits = stamp.iter().filter(|byte| byte.is_ascii_digit()).count();
    let year_and_more = digits >= 8 || (digits >= 6 && stamp.get(4) == Some(&b'-'));
    stamp.starts_with(b"20")
        && stamp.get(..4).is_some_and(|year| year.iter().all(u8::is_ascii_digit))
        && year_and_more
}

/// What `path` may have been made from, nearest first: `a.log.1`, `a.log` for `a.log.1.gz`.
pub fn sources(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let back = |path: &Path| Some(path.with_file_name(source_name(path.file_name()?)?));
    std::iter::successors(back(path), move |path| back(path))
}

/// The path that names all generations of a log.
pub fn log_of(path: &Arc<Path>) -> Arc<Path> {
    sources(path).last().map_or_else(|| path.clone(), Arc::from)
}

pub fn without_gz(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b".gz").unwrap_or(bytes)))
}

/// Whether one scheme of rotation could have given both names: they differ only in their digits,
/// and not as a date does from a counter.
pub fn same_style(one: &Path, other: &Path) -> bool {
    let style = |path| {
        let name = without_gz(path).file_name().unwrap_or_default().as_bytes();
        let (digits, rest): (Vec<u8>, Vec<u8>) = name.iter().partition(|it| it.is_ascii_digit());
        (digits.len(), rest)
    };
    let (one, other) = (style(one), style(other));
    one.1 == other.1 && one.0.abs_diff(other.0) < 4
}

/// Whether `path` starts as the name of `log` does, like `app.old` beside `app.log`.
pub fn shares_stem(path: &Path, log: &Path) -> bool {
    match (path.file_name(), log.file_stem()) {
        (Some(name), Some(stem)) => name.as_bytes().starts_with(stem.as_bytes()),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(name: &str) -> String {
        log_of(&Path::new(name).into()).display().to_string()
    }

    #[test]
    fn the_usual_rotation_names_lead_back_to_their_log() {
        for name in [
            "a.log.1",
            "a.log.12.gz",
            "a.log.gz",
            "a.log-20260301",
            "a.log-20260301-1772400000.gz",
            "a.log-1772400000",
            "a.log.2026-03-01_10",
            "a.log.20260301-101500.gz",
            "a.1.log",
            "a-2026-03.log",
            "a.2026-03-01.0.log.gz",
            "a-2026-03-01T10-15-00.000.log",
        ] {
            assert_eq!(log(name), "a.log", "{name}");
        }
        assert_eq!(log("0.log.20260301-101500"), "0.log");
        assert_eq!(log("messages-20260301"), "messages");
        assert_eq!(log("web1-2026-03-01.log"), "web1.log");
    }

    #[test]
    fn numbered_workers_and_addresses_are_logs_of_their_own() {
        for name in ["worker-1.log", "worker_2", "app-123456.log", "10.0.0.1.log", ".gz", "a.", "7"]
        {
            assert_eq!(log(name), name);
        }
    }
}
