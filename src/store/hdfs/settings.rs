//! Resolves the authority of an `hdfs://` URL and its options, offline.

use std::time::Duration;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::runtime::Handle;

use super::kerberos::Login;
use crate::model::{Access, Error, Result};
use crate::store::StoreOptions;
use crate::store::hadoop_conf::{self, Properties};
use crate::store::location::{has_valid_port, split_port};

const DEFAULT_PORT: u16 = 8020;
const AUTHENTICATION: &str = "hadoop.security.authentication";
const RPC_TIMEOUT: &str = "ipc.client.rpc-timeout.ms";
/// Hadoop's 120 s would keep us on a frozen NameNode long after its standby took over.
const DEFAULT_RPC_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    /// Each as `host:port`.
    pub namenodes: Vec<String>,
    pub login: Option<Login>,
    /// How long a NameNode may take to answer.
    pub patience: Duration,
    pub access: Access,
    client_properties: Properties,
}

impl Settings {
    pub fn resolve(authority: &str, options: &StoreOptions) -> Result<Self> {
        let (properties, has_site_files) = properties_for(authority, options)?;
        let namenodes = namenodes(authority, options, &properties)?;
        let login = Login::resolve(options, properties.get(AUTHENTICATION).map(String::as_str))?;
        let patience = patience(options)?;
        let client_properties =
            client_properties(&properties, login.is_some(), has_site_files, patience);
        let principal = login.as_ref().and_then(|login| login.credentials().principal);
        // With Kerberos a user is one to impersonate, and nobody may impersonate themselves.
        let is_principal = |user: &String| {
            principal
                .as_ref()
                .is_some_and(|name| name == user || name.split(['/', '@']).next() == Some(user))
        };
        let access = Access {
            properties,
            user: options.user.clone().filter(|user| !is_principal(user)),
            keytab: options.keytab.clone(),
            principal,
            ticket_cache: options.ticket_cache.clone(),
            ..Access::default()
        };
        let settings = Self { namenodes, login, patience, access, client_properties };
        settings.check_client()?;
        Ok(settings)
    }

    /// A client of one NameNode, which connects at its first call.
    pub fn client(&self, namenode: &str, runtime: &Handle) -> Result<Client, HdfsError> {
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{namenode}"))
            // Given no directory, it would mix in the cluster of $HADOOP_CONF_DIR.
            .with_config_dir("/dev/null")
            .with_config(&self.client_properties)
            .with_io_runtime(runtime.clone());
        if let Some(user) = &self.access.user {
            builder = builder.with_user(user);
        }
        if let Some(login) = &self.login {
            builder = login.apply(builder);
        }
        builder.build()
    }

    /// Building a client parses the addresses, the umask, the block size and the replication.
    fn check_client(&self) -> Result<()> {
        let idle = tokio::runtime::Builder::new_current_thread().build()?;
        for namenode in &self.namenodes {
            self.client(namenode, idle.handle()).map_err(|error| {
                Error::config(format!("NameNode {namenode}: {error}"))
                    .hint("correct it in the store's options or in the Hadoop conf directory")
            })?;
        }
        Ok(())
    }
}

/// The properties, and whether they come from a conf directory.
fn properties_for(authority: &str, options: &StoreOptions) -> Result<(Properties, bool)> {
    // A cluster that the options define owes nothing to the one that this host belongs to.
    if options.hadoop_conf.is_some() || !options.namenodes.is_empty() {
        let directory = options.hadoop_conf.as_deref();
        return Ok((hadoop_conf::load(directory, &options.properties)?, directory.is_some()));
    }
    let mut first = None;
    for directory in hadoop_conf::usual_directories() {
        if hadoop_conf::has_site_files(&directory) {
            let properties = hadoop_conf::load(Some(&directory), &options.properties)?;
            if !members(authority, &properties)?.is_empty() {
                return Ok((properties, true));
            }
            first.get_or_insert(properties);
        }
    }
    match first {
        Some(properties) => Ok((properties, true)),
        None => Ok((hadoop_conf::load(None, &options.properties)?, false)),
    }
}

fn list<'a>(properties: &'a Properties, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let items = properties.get(name).into_iter().flat_map(|value| value.split(','));
    items.map(str::trim).filter(|item| !item.is_empty())
}

fn default_authority(properties: &Properties) -> Option<&str> {
    let url = properties.get("fs.defaultFS").or_else(|| properties.get("fs.default.name"))?;
    url.strip_prefix("hdfs://")?.split('/').next().filter(|authority| !authority.is_empty())
}

/// The NameNodes that the properties give for a nameservice; none if it is not one.
fn members(authority: &str, properties: &Properties) -> Result<Vec<String>> {
    let (name, _) = split_port(authority);
    let key = format!("dfs.namenode.rpc-address.{name}");
    let addresses: Vec<String> = list(properties, &format!("dfs.ha.namenodes.{name}"))
        .map(|id| {
            properties.get(&format!("{key}.{id}")).cloned().ok_or_else(|| {
                Error::config(format!("NameNode `{id}` of nameservice `{name}` has no address"))
                    .hint(format!("set {key}.{id} in hdfs-site.xml"))
                    .key("hadoop_conf")
            })
        })
        .collect::<Result<_>>()?;
    Ok(if addresses.is_empty() { Vec::from_iter(properties.get(&key).cloned()) } else { addresses })
}

fn namenodes(
    authority: &str,
    options: &StoreOptions,
    properties: &Properties,
) -> Result<Vec<String>> {
    if !options.namenodes.is_empty() {
        return options.namenodes.iter().map(|text| address(text, "namenodes")).collect();
    }
    let default = default_authority(properties);
    let authority =
        Some(authority).filter(|name| !name.is_empty()).or(default).ok_or_else(|| {
            Error::config("the URL names no cluster, and no fs.defaultFS does")
                .hint("write hdfs://NAMESERVICE/PATH or hdfs://HOST:PORT/PATH")
        })?;
    let members = members(authority, properties)?;
    if !members.is_empty() {
        return members.iter().map(|text| address(text, "hadoop_conf")).collect();
    }
    let is_host = authority.contains(['.', ':']) || authority == "localhost";
    match default.filter(|default| split_port(default).0 == authority) {
        Some(default) => Ok(vec![address(default, "hadoop_conf")?]),
        None if is_host => Ok(vec![address(authority, "to")?]),
        None => Err(unknown_nameservice(authority, options, properties)),
    }
}

fn address(text: &str, key: &'static str) -> Result<String> {
    let address = text.trim().trim_start_matches("hdfs://").trim_end_matches('/');
    if address.is_empty() || !has_valid_port(address) || address.contains(['$', '/', ',', ' ']) {
        let hint = if address.contains("${") {
            "define the variable in it"
        } else {
            "write each as HOST:PORT, with the NameNode's RPC port"
        };
        return Err(Error::config(format!("`{text}` is not a NameNode address"))
            .hint(hint)
            .key(key));
    }
    Ok(match split_port(address) {
        (_, Some(_)) => address.to_owned(),
        (host, None) => format!("{host}:{DEFAULT_PORT}"),
    })
}

fn unknown_nameservice(name: &str, options: &StoreOptions, properties: &Properties) -> Error {
    let searched = match &options.hadoop_conf {
        Some(directory) => vec![directory.clone()],
        None => hadoop_conf::usual_directories(),
    };
    let searched: Vec<String> = searched.iter().map(|path| path.display().to_string()).collect();
    let mut message = format!("unknown nameservice `{name}`: ");
    if searched.is_empty() {
        message += "no store defines it, and neither HADOOP_CONF_DIR nor HADOOP_HOME is set";
    } else {
        message += &format!("it is not defined in {}", searched.join(" or "));
    }
    let known: Vec<&str> = list(properties, "dfs.nameservices").collect();
    if !known.is_empty() {
        message += &format!(" (found: {})", known.join(", "));
    }
    Error::config(message).key("to").hint(format!(
        "set `namenodes` or `hadoop_conf` under [stores.{name}], or pass \
         --namenodes HOST:PORT,HOST:PORT or --hadoop-conf DIR"
    ))
}

/// Only the store's own `properties` count: site files say 0, for ever, to suit batch jobs.
fn patience(options: &StoreOptions) -> Result<Duration> {
    let Some(text) = options.properties.get(RPC_TIMEOUT) else { return Ok(DEFAULT_RPC_TIMEOUT) };
    match text.trim().parse::<u32>() {
        Ok(milliseconds) if milliseconds > 0 => Ok(Duration::from_millis(milliseconds.into())),
        _ => Err(Error::config(format!("{RPC_TIMEOUT} is `{text}`"))
            .hint("give a number of milliseconds above 0")
            .key("properties")),
    }
}

fn client_properties(
    properties: &Properties,
    is_secure: bool,
    has_site_files: bool,
    patience: Duration,
) -> Properties {
    let milliseconds = patience.as_millis().to_string();
    let mut client = properties.clone();
    let fixed = [
        (AUTHENTICATION, if is_secure { "kerberos" } else { "simple" }),
        (RPC_TIMEOUT, &milliseconds),
        ("ipc.client.connect.timeout", &milliseconds),
        ("dfs.client.socket-timeout", &milliseconds),
        // We choose the NameNode: see `cluster`.
        ("dfs.client.failover.max.attempts", "0"),
    ];
    client.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    client.retain(|name, _| !name.starts_with("dfs.client.failover.proxy.provider."));
    let mut suggest = |name: &str, value: &str| {
        client.entry(name.to_owned()).or_insert_with(|| value.to_owned());
    };
    // A small cluster has no spare DataNode to replace one that fails in mid-block.
    suggest("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true");
    if is_secure && !has_site_files {
        // A secure DataNode on an unprivileged port insists on SASL, at a level that it chooses.
        suggest("dfs.data.transfer.protection", "authentication,integrity,privacy");
    }
    // In Hadoop the pattern wins, which is how one conf directory serves clusters in two realms.
    if client.contains_key("dfs.namenode.kerberos.principal.pattern") {
        client.remove("dfs.namenode.kerberos.principal");
    }
    client
}
