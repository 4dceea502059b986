//! The Kerberos identity of one store.
//!
//! A keytab gets a ticket cache of its own, in memory. libkrb5 fills it at each new connection,
//! and logs in again once half of a ticket's life has passed.

use std::sync::{Arc, Mutex};

use hadoop_native::HadoopError;
use hadoop_native::security::gssapi::SpnegoSession;
use hadoop_native::security::{ClientAuth, KerberosCredentials};
use hdfs_native::ClientBuilder;

use super::keytab;
use crate::model::{Error, Result, lock};
use crate::store::StoreOptions;

pub const TICKET_EXPIRED: &str = "Ticket expired";

/// With nothing set, this is whoever owns the default ticket cache.
#[derive(Clone)]
pub struct Login(Arc<Mutex<KerberosCredentials>>);

/// Left to itself, hdfs-native would leak a new cache with each client.
fn new_cache() -> Option<String> {
    Some(format!("MEMORY:logferry-{}", uuid::Uuid::new_v4()))
}

impl Login {
    /// `None` for simple authentication.
    pub fn resolve(options: &StoreOptions, authentication: Option<&str>) -> Result<Option<Self>> {
        let credentials = match (&options.keytab, &options.ticket_cache, &options.principal) {
            (Some(_), Some(_), _) => {
                return Err(Error::config("both `keytab` and `ticket_cache` are set")
                    .hint("keep one of them")
                    .key("ticket_cache"));
            }
            (Some(path), None, wanted) => KerberosCredentials {
                principal: Some(keytab::choose_principal(path, wanted.as_deref())?),
                keytab: Some(format!("FILE:{}", path.display())),
                cache: new_cache(),
            },
            (None, Some(_), None) => {
                return Err(Error::config("`ticket_cache` is set without `principal`")
                    .hint("set `principal` to the default principal that klist shows for it")
                    .key("ticket_cache"));
            }
            (None, cache, Some(principal)) => KerberosCredentials {
                principal: Some(principal.clone()),
                keytab: None,
                cache: cache.clone(),
            },
            (None, None, None) => {
                if !authentication.is_some_and(|name| name.eq_ignore_ascii_case("kerberos")) {
                    return Ok(None);
                }
                KerberosCredentials::default()
            }
        };
        Ok(Some(Self(Arc::new(Mutex::new(credentials)))))
    }

    pub fn credentials(&self) -> KerberosCredentials {
        lock(&self.0).clone()
    }

    /// When a renewal fails, libkrb5 hides the cause behind the old ticket's expiry and does not
    /// try again for 30 s. With an empty cache it does neither.
    pub fn discard_expired_ticket(&self) {
        let mut credentials = lock(&self.0);
        if credentials.keytab.is_some() {
            credentials.cache = new_cache();
        }
    }

    pub fn apply(&self, mut builder: ClientBuilder) -> ClientBuilder {
        let KerberosCredentials { principal, keytab, cache } = self.credentials();
        if let Some(principal) = principal {
            builder = builder.with_kerberos_principal(principal);
        }
        if let Some(keytab) = keytab {
            builder = builder.with_kerberos_keytab(keytab);
        }
        if let Some(cache) = cache {
            builder = builder.with_kerberos_cache(cache);
        }
        builder
    }

    pub fn describe(&self) -> String {
        let KerberosCredentials { principal, keytab, cache } = self.credentials();
        let source = match (keytab, cache) {
            (Some(keytab), _) => format!("the keytab {}", keytab.trim_start_matches("FILE:")),
            (None, Some(cache)) => format!("the ticket cache {cache}"),
            (None, None) => "the default ticket cache".to_owned(),
        };
        match principal {
            Some(principal) => format!("as {principal} from {source}"),
            None => format!("from {source}"),
        }
    }

    /// Gets a ticket unless a good one is cached; this blocks on the KDC. hdfs-native would do it
    /// too, but reports every failure as "no valid SASL mechanism".
    pub fn log_in(&self) -> Result<()> {
        // Making a session only acquires the credentials. The service is never contacted.
        let auth = ClientAuth::new(self.credentials());
        match SpnegoSession::with_auth("host", "localhost", Some(auth)) {
            Ok(_) => Ok(()),
            Err(HadoopError::GSSAPIError(_, _, text)) => Err(self.explain(&text)),
            Err(other) => Err(Error::config(format!("Kerberos is not available: {other}"))
                .hint("install MIT Kerberos: libgssapi-krb5-2 on Debian, krb5-libs on RHEL")),
        }
    }

    /// Words a failure that libkrb5 reported.
    pub fn explain(&self, text: &str) -> Error {
        // The part before the colon is GSSAPI's, and is much the same for every failure.
        let cause = text.split_once(": ").map_or(text, |(_, detail)| detail);
        let message = format!("Kerberos login {} failed: {cause}", self.describe());
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.contains(phrase));
        let has_keytab = self.credentials().keytab.is_some();
        if says(&["Cannot contact any KDC", "Cannot resolve network address"])
            || has_keytab && says(&[TICKET_EXPIRED])
        {
            return Error::retry(message).hint("check that the KDC in krb5.conf is up");
        }
        let hint = if says(&["Clock skew", "not yet valid", "in the future"]) {
            "this host's clock differs from the KDC's; set it with NTP"
        } else if says(&["Cannot find KDC", "Cannot determine realm", "default realm"]) {
            "add the realm and its KDC to /etc/krb5.conf, or to the file in KRB5_CONFIG"
        } else if says(&["Server"]) && says(&["not found in Kerberos database"]) {
            "check dfs.namenode.kerberos.principal, and the NameNode's name in DNS"
        } else if says(&["not found in Kerberos database", "revoked", "has expired"]) && has_keytab
        {
            "the KDC does not accept this principal; check `principal`"
        } else if has_keytab {
            "the keytab may be older than the principal's key; export it again"
        } else {
            "run kinit, or set `keytab` so that logferry logs in by itself"
        };
        Error::config(message).hint(hint)
    }
}
