//! The metastore's addresses, and what `hive-site.xml` says about reaching them.

use std::ffi::CStr;
use std::fmt::{self, Display};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

use jiff::SignedDuration;

use super::gssapi::Login;
use super::sasl::{Kerberos, Protection};
use crate::model::{Access, Error, Result, printable};

const DEFAULT_PORT: u16 = 9083;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Site files allow half an hour, for queries. A frozen server must not hold us that long.
const TIMEOUT_MAX: Duration = Duration::from_secs(120);

/// Settings that change the wire in ways that we do not speak.
const UNSUPPORTED: [(&str, &str); 5] = [
    ("use.SSL", "true"),
    ("thrift.compact.protocol.enabled", "true"),
    ("thrift.framed.transport.enabled", "true"),
    ("client.thrift.transport.mode", "http"),
    ("service.discovery.mode", "zookeeper"),
];

pub struct Settings {
    /// Never empty.
    pub servers: Vec<Server>,
    /// Start at the first server, not at a random one.
    pub in_order: bool,
    /// For each request and its reply.
    pub timeout: Duration,
    pub user: Option<String>,
    pub announces_user: bool,
    pub kerberos: Option<Kerberos>,
    /// Hive 3 keeps databases in named catalogs.
    pub catalog: Option<String>,
}

impl Settings {
    pub fn new(uris: &str, access: &Access) -> Result<Self> {
        let is = |name, value| setting(access, name).map(|found| found.eq_ignore_ascii_case(value));
        if let Some((name, value)) = UNSUPPORTED.iter().find(|(n, v)| is(n, v) == Some(true)) {
            return Err(Error::config(format!("hive.metastore.{name}={value} is not supported"))
                .hint("use a metastore with binary Thrift over TCP; Kerberos can encrypt that"));
        }
        let uris = uris.split([',', ' ', '\t', '\r', '\n']).filter(|uri| !uri.is_empty());
        let has_login = access.keytab.is_some() || access.ticket_cache.is_some();
        let uses_kerberos = is("sasl.enabled", "true").unwrap_or(has_login);
        let short_name = access.principal.as_deref().and_then(|name| name.split(['/', '@']).next());
        let user = short_name.filter(|_| uses_kerberos).or(access.user.as_deref());
        Ok(Self {
            servers: uris.map(Server::parse).collect::<Result<_>>()?,
            in_order: is("uri.selection", "sequential") == Some(true),
            timeout: setting(access, "client.socket.timeout")
                .map_or(Ok(DEFAULT_TIMEOUT), timeout)?,
            user: user.map(str::to_owned).or_else(default_user),
            announces_user: !uses_kerberos && is("execute.setugi", "false") != Some(true),
            kerberos: uses_kerberos.then(|| kerberos(access)).transpose()?,
            catalog: setting(access, "catalog.default").map(str::to_owned),
        })
    }
}

pub fn configured_uris(access: &Access) -> Option<&str> {
    setting(access, "uris").or_else(|| setting(access, "thrift.uris"))
}

/// Hive 3 dropped `hive.` from these names, and reads both spellings.
fn setting<'a>(access: &'a Access, name: &str) -> Option<&'a str> {
    let find = |prefix| property(access, &format!("{prefix}.{name}"));
    find("metastore").or_else(|| find("hive.metastore"))
}

fn property<'a>(access: &'a Access, name: &str) -> Option<&'a str> {
    access.properties.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

/// A bare number is seconds, and zero is Hive's "no limit".
fn timeout(text: &str) -> Result<Duration> {
    let seconds = text.parse().map(SignedDuration::from_secs);
    let duration = seconds.or_else(|_| text.to_lowercase().parse::<SignedDuration>());
    match duration.ok().and_then(|duration| Duration::try_from(duration).ok()) {
        Some(Duration::ZERO) => Ok(TIMEOUT_MAX),
        Some(duration) => Ok(duration.min(TIMEOUT_MAX)),
        None => {
            let text = printable(text);
            Err(Error::config(format!("hive.metastore.client.socket.timeout is `{text}`"))
                .hint("write a duration, like 60s"))
        }
    }
}

fn kerberos(access: &Access) -> Result<Kerberos> {
    let service = setting(access, "client.kerberos.principal")
        .or_else(|| setting(access, "kerberos.principal"))
        .unwrap_or("hive/_HOST");
    let accepted = match property(access, "hadoop.rpc.protection") {
        Some(names) => names.split(',').map(str::parse).collect::<Result<_>>()?,
        None => Protection::STRONGEST_FIRST.to_vec(),
    };
    Ok(Kerberos { service: service.to_owned(), accepted, login: Login::new(access)? })
}

/// The user that Hadoop's own clients act as when none is configured.
fn default_user() -> Option<String> {
    std::env::var("HADOOP_USER_NAME").ok().or_else(|| {
        let (mut entry, mut text, mut found) = (MaybeUninit::uninit(), [0; 4096], null_mut());
        // SAFETY: the buffers outlive their use, and `found` is null unless they were filled.
        unsafe {
            let (user, entry) = (libc::geteuid(), entry.as_mut_ptr());
            libc::getpwuid_r(user, entry, text.as_mut_ptr(), text.len(), &mut found);
            Some(CStr::from_ptr(found.as_ref()?.pw_name).to_string_lossy().into_owned())
        }
    })
}

pub struct Server {
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
}

impl Server {
    fn parse(uri: &str) -> Result<Self> {
        let server = reqwest::Url::parse(uri).ok().and_then(|url| {
            let is_bare = url.username().is_empty() && matches!(url.path(), "" | "/");
            let host = url.host_str().filter(|_| is_bare && url.scheme() == "thrift")?;
            Some(Self { host: host.to_lowercase(), port: url.port().unwrap_or(DEFAULT_PORT) })
        });
        server.ok_or_else(|| {
            let without_password = uri.rsplit('@').next().unwrap_or_default();
            Error::config(format!("`{}` is not a metastore URI", printable(without_password)))
                .hint("write thrift://HOST:PORT, and separate several with commas")
        })
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thrift://{}:{}", self.host, self.port)
    }
}
