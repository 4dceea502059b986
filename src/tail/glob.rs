//! The patterns of `files` and `exclude`, matched one path component at a time.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::str::Chars;

use regex::bytes::Regex;

use super::TailOptions;
use crate::model::{Context, Error, Origin, Result, printable};

const ANY_RUN: &str = "(?s-u:.)*";
const ANY_ONE: &str = "(?s:.|(?-u:.))";

pub enum Part {
    Literal(OsString),
    Wild {
        regex: Regex,
        matches_hidden: bool,
    },
    /// `**`: any number of directories.
    Deep,
}

impl Part {
    pub fn matches(&self, name: &OsStr) -> bool {
        let hidden = name.as_bytes().starts_with(b".");
        match self {
            Self::Literal(literal) => literal == name,
            Self::Wild { regex, matches_hidden } => {
                (*matches_hidden || !hidden) && regex.is_match(name.as_bytes())
            }
            Self::Deep => !hidden,
        }
    }
}

pub struct Pattern {
    /// As the user wrote it.
    pub text: String,
    /// The same wherever the process runs, so that a later start can recognise it.
    pub absolute: PathBuf,
    pub parts: Vec<Part>,
}

impl Pattern {
    /// As in a shell, a wildcard skips names that start with a dot, unless `matches_hidden`.
    fn new(text: &str, matches_hidden: bool) -> Result<Self> {
        let absolute = std::path::absolute(text).context(|| format!("cannot use `{text}`"))?;
        let given = names_in(Path::new(text)).count();
        let all = names_in(&absolute).count();
        let literal = if absolute.symlink_metadata().is_ok() { all } else { all - given };
        let mut parts = Vec::new();
        for (index, name) in names_in(&absolute).enumerate() {
            parts.push(match name.to_str() {
                Some(name) if index >= literal => part(name, matches_hidden).map_err(|cause| {
                    Error::config(format!("bad pattern `{}`: {cause}", printable(text)))
                        .hint("put a backslash before a character that is meant literally")
                })?,
                _ => Part::Literal(name.to_owned()),
            });
        }
        if matches!(parts.last(), Some(Part::Deep)) {
            parts.push(part("*", matches_hidden).map_err(Error::config)?);
        }
        Ok(Self { text: text.to_owned(), absolute, parts })
    }

    /// A bare name excludes at any depth.
    fn excluding(text: &str) -> Result<Self> {
        if text.starts_with("**") {
            Self::new(&format!("/{text}"), true)
        } else if text.trim_end_matches('/').contains('/') {
            Self::new(text, true)
        } else {
            Self::new(&format!("/**/{text}"), true)
        }
    }

    /// The one path that a pattern with no wildcard names.
    fn literal(&self) -> Option<PathBuf> {
        self.parts.iter().try_fold(PathBuf::from("/"), |path, part| match part {
            Part::Literal(name) => Some(path.join(name)),
            _ => None,
        })
    }

    fn capture_names(&self) -> impl Iterator<Item = &str> {
        let regexes = self.parts.iter().filter_map(|part| match part {
            Part::Wild { regex, .. } => Some(regex),
            _ => None,
        });
        regexes.flat_map(|regex| regex.capture_names().flatten())
    }
}

fn names_in(path: &Path) -> impl Iterator<Item = &OsStr> {
    let named = |part: &Component| matches!(part, Component::Normal(_) | Component::ParentDir);
    path.components().filter(named).map(Component::as_os_str)
}

fn part(name: &str, matches_hidden: bool) -> Result<Part, String> {
    if name == "**" {
        return Ok(Part::Deep);
    }
    if !name.contains(['*', '?', '[', '{', '\\']) {
        return Ok(Part::Literal(name.into()));
    }
    let regex = Regex::new(&format!("^{}$", translate(name)?))
        .map_err(|error| error.to_string().lines().last().unwrap_or_default().to_owned())?;
    Ok(Part::Wild { regex, matches_hidden: matches_hidden || name.starts_with('.') })
}

fn translate(glob: &str) -> Result<String, String> {
    let mut regex = String::new();
    let mut rest = glob.chars();
    while let Some(c) = rest.next() {
        match c {
            '*' => regex += ANY_RUN,
            '?' => regex += ANY_ONE,
            '[' => regex += &class(enclosed(&mut rest, ']')?),
            '{' => regex += &braces(enclosed(&mut rest, '}')?)?,
            '\\' => regex += &escaped(rest.next().unwrap_or(c)),
            _ => regex += &escaped(c),
        }
    }
    Ok(regex)
}

fn escaped(c: char) -> String {
    regex::escape(c.encode_utf8(&mut [0; 4]))
}

fn enclosed<'a>(rest: &mut Chars<'a>, close: char) -> Result<&'a str, String> {
    let (inside, after) = rest.as_str().split_once(close).ok_or(format!("`{close}` is missing"))?;
    *rest = after.chars();
    Ok(inside)
}

fn class(inside: &str) -> String {
    let (negation, members) = inside.strip_prefix(['!', '^']).map_or(("", inside), |m| ("^", m));
    let members: String =
        members.chars().map(|c| if c == '-' { c.to_string() } else { escaped(c) }).collect();
    format!("[{negation}{members}]")
}

fn braces(inside: &str) -> Result<String, String> {
    if inside.contains(',') {
        let choices: Result<Vec<_>, _> = inside.split(',').map(translate).collect();
        return Ok(format!("(?:{})", choices?.join("|")));
    }
    let is_name = inside.starts_with(|c: char| c.is_ascii_alphabetic())
        && inside.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name {
        Ok(format!("(?<{inside}>{ANY_RUN})"))
    } else {
        Err(format!("`{{{inside}}}` is neither a field name nor a list such as `{{a,b}}`"))
    }
}

/// The captures, if `names` match `parts`.
fn captures(parts: &[Part], names: &[&OsStr]) -> Option<Vec<(String, String)>> {
    let Some((part, later_parts)) = parts.split_first() else {
        return names.is_empty().then(Vec::new);
    };
    let (name, later_names) = names.split_first()?;
    if matches!(part, Part::Deep) {
        return captures(later_parts, names).or_else(|| captures(parts, later_names));
    }
    let mut found = part.matches(name).then(|| captures(later_parts, later_names))??;
    if let Part::Wild { regex, .. } = part {
        let groups = regex.captures(name.as_bytes())?;
        found.splice(
            ..0,
            regex.capture_names().flatten().filter_map(|field| {
                let value = String::from_utf8_lossy(groups.name(field)?.as_bytes());
                Some((field.to_owned(), value.into_owned()))
            }),
        );
    }
    Some(found)
}

pub struct Globs {
    pub patterns: Vec<Pattern>,
    excluded: Vec<Pattern>,
    /// A shell can pass thousands of plain paths, so these are not tried one by one.
    literals: HashSet<PathBuf>,
    wild: Vec<usize>,
}

impl Globs {
    pub fn new(options: &TailOptions) -> Result<Self> {
        let files = options.files.iter().map(|text| Pattern::new(text, false));
        let patterns = files.collect::<Result<Vec<_>>>().map_err(|error| error.key("files"))?;
        let exclude = options.exclude.iter().map(|text| Pattern::excluding(text));
        let excluded = exclude.collect::<Result<_>>().map_err(|error| error.key("exclude"))?;
        for pattern in &patterns {
            let mut seen = HashSet::new();
            if let Some(name) = pattern.capture_names().find(|name| !seen.insert(*name)) {
                let message = format!("`{{{name}}}` appears twice in `{}`", pattern.text);
                return Err(Error::config(message).hint("rename one, or use `*`").key("files"));
            }
        }
        let literals = patterns.iter().filter_map(Pattern::literal).collect();
        let wild = (0..patterns.len()).filter(|&at| patterns[at].literal().is_none()).collect();
        Ok(Self { patterns, excluded, literals, wild })
    }

    pub fn capture_names(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let names = self.patterns.iter().flat_map(Pattern::capture_names);
        names.filter(|name| seen.insert(*name)).map(str::to_owned).collect()
    }

    /// Whether `exclude` names the path or a directory above it.
    pub fn excludes(&self, path: &Path) -> bool {
        self.excluded.iter().any(|pattern| {
            let names: Vec<_> = names_in(path).collect();
            (1..=names.len()).any(|depth| captures(&pattern.parts, &names[..depth]).is_some())
        })
    }

    pub fn includes(&self, path: &Path) -> bool {
        (self.literals.contains(path) || self.wild_captures(path).is_some()) && !self.excludes(path)
    }

    pub fn origin(&self, path: &Path) -> Origin {
        let captures = self.wild_captures(path).unwrap_or_default();
        Origin { path: path.to_string_lossy().into_owned(), captures }
    }

    fn wild_captures(&self, path: &Path) -> Option<Vec<(String, String)>> {
        let names: Vec<_> = names_in(path).collect();
        self.wild.iter().find_map(|&at| captures(&self.patterns[at].parts, &names))
    }
}
