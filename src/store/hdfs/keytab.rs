//! Finds a principal in a keytab, so that a wrong one is named before any server is asked.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::model::{Error, Result, printable};

const MAGIC: &[u8] = &[5, 2];
const KEYTAB_BYTES_MAX: u64 = 16 << 20;

/// The full name of `wanted`, which may lack a realm or have `_HOST`; else of the only principal.
pub fn choose_principal(keytab: &Path, wanted: Option<&str>) -> Result<String> {
    let shown = keytab.display();
    let mut bytes = Vec::new();
    File::open(keytab)
        .and_then(|file| file.take(KEYTAB_BYTES_MAX).read_to_end(&mut bytes))
        .map_err(|error| {
            Error::config(format!("cannot read the keytab {shown}: {error}"))
                .hint("check its path, and that this user may read it")
                .key("keytab")
        })?;
    let held = principals(&bytes).filter(|held| !held.is_empty()).ok_or_else(|| {
        Error::config(format!("{shown} is not a keytab, or is empty or cut short"))
            .hint("export it again with kadmin's ktadd, and copy it as a binary file")
            .key("keytab")
    })?;
    let mut fitting: Vec<&String> =
        held.iter().filter(|name| wanted.is_none_or(|wanted| fits(name, wanted))).collect();
    if fitting.len() > 1 && wanted.is_some_and(|wanted| wanted.contains("/_HOST")) {
        fitting.retain(|name| is_of_this_host(name));
    }
    if let [only] = fitting[..] {
        return Ok(only.clone());
    }
    let problem = match wanted {
        Some(wanted) if fitting.is_empty() => format!("has no key for the principal {wanted}"),
        _ => "holds several principals".to_owned(),
    };
    let held = printable(&Vec::from_iter(held).join(", "));
    Err(Error::config(format!("the keytab {shown} {problem}"))
        .hint(format!("set `principal` to one that it holds: {held}"))
        .key("principal"))
}

/// The user or service, the host and the realm.
fn parts(principal: &str) -> (&str, Option<&str>, Option<&str>) {
    let (name, realm) = principal.rsplit_once('@').map_or((principal, None), |(n, r)| (n, Some(r)));
    name.split_once('/').map_or((name, None, realm), |(user, host)| (user, Some(host), realm))
}

fn fits(held: &str, wanted: &str) -> bool {
    let ((user, host, realm), wanted) = (parts(held), parts(wanted));
    user == wanted.0
        && (host == wanted.1 || host.is_some() && wanted.1 == Some("_HOST"))
        && (wanted.2.is_none() || realm == wanted.2)
}

fn is_of_this_host(principal: &str) -> bool {
    let ours = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
    parts(principal).1.is_some_and(|host| host.split('.').next() == ours.split('.').next())
}

/// Each entry is its length, a count of name components, the realm, the components, then the key.
fn principals(keytab: &[u8]) -> Option<BTreeSet<String>> {
    let mut rest = keytab.strip_prefix(MAGIC)?;
    let mut found = BTreeSet::new();
    while !rest.is_empty() {
        let length = i32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        if length == 0 {
            break;
        }
        let mut entry = rest.split_off(..length.unsigned_abs() as usize)?;
        // A negative length marks a deleted entry.
        if length > 0 {
            let count = number(&mut entry)?;
            let realm = text(&mut entry)?;
            let components: Vec<_> = (0..count).map(|_| text(&mut entry)).collect::<Option<_>>()?;
            found.insert(format!("{}@{realm}", components.join("/")));
        }
    }
    Some(found)
}

fn number(bytes: &mut &[u8]) -> Option<usize> {
    Some(u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?).into())
}

fn text(bytes: &mut &[u8]) -> Option<String> {
    let length = number(bytes)?;
    Some(String::from_utf8_lossy(bytes.split_off(..length)?).into_owned())
}
