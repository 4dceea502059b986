//! Sorts hdfs-native's errors by what to do next, and words them without Java's stack traces.

use hdfs_native::HdfsError;

use super::kerberos::{Login, TICKET_EXPIRED};
use crate::model::{Error, printable};
use crate::store::reactor::Cut;

const CAUSE_CHARS_MAX: usize = 400;

#[derive(Debug)]
pub enum Fault {
    Hdfs(HdfsError),
    Cut(Cut),
}

impl Fault {
    pub fn flatten<T>(outcome: Result<Result<T, HdfsError>, Cut>) -> Result<T, Self> {
        outcome.map_err(Self::Cut)?.map_err(Self::Hdfs)
    }

    /// The Java exception's short name and message.
    fn exception(&self) -> Option<(&str, &str)> {
        match self {
            Self::Hdfs(
                HdfsError::RPCError(class, text) | HdfsError::FatalRPCError(class, text),
            ) => Some((class.rsplit('.').next().unwrap_or(class), text)),
            _ => None,
        }
    }

    pub fn is_standby(&self) -> bool {
        matches!(self.exception(), Some(("StandbyException" | "ObserverRetryOnActiveException", _)))
    }

    /// The NameNode asks for the call again shortly, which hdfs-native never does.
    pub fn is_retriable(&self) -> bool {
        matches!(self.exception(), Some(("RetriableException" | "NotReplicatedYetException", _)))
    }

    pub fn is_expired_ticket(&self) -> bool {
        matches!(self, Self::Hdfs(HdfsError::GSSAPIError(_, _, text)) if text.contains(TICKET_EXPIRED))
    }

    /// Some server did not answer, or a connection broke.
    pub fn is_transport(&self) -> bool {
        matches!(
            self,
            Self::Cut(_) | Self::Hdfs(HdfsError::IOError(_) | HdfsError::DataTransferError(_))
        )
    }

    /// This connection is of no more use, though another may be.
    pub fn ends_session(&self) -> bool {
        self.is_transport()
            || self.is_standby()
            || matches!(
                self,
                Self::Hdfs(
                    HdfsError::FatalRPCError(..)
                        | HdfsError::SASLError(_)
                        | HdfsError::GSSAPIError(..)
                        | HdfsError::NoSASLMechanism
                )
            )
    }

    pub fn explain(&self, login: Option<&Login>) -> Error {
        if let Some((class, text)) = self.exception() {
            return explain_exception(class, &first_line(text), login);
        }
        let error = match self {
            Self::Cut(cut) => return Error::retry(cut.to_string()),
            Self::Hdfs(error) => error,
        };
        match (error, login) {
            (HdfsError::IOError(error), _) => Error::retry(error.to_string()),
            (HdfsError::PermissionDenied(text), _) => {
                explain_exception("AccessControlException", &first_line(text), login)
            }
            (HdfsError::GSSAPIError(_, _, text), Some(login)) => login.explain(text),
            (HdfsError::NoSASLMechanism, Some(login)) => {
                Error::retry(format!("Kerberos login {} has lapsed", login.describe()))
            }
            (HdfsError::SASLError(text), _) => {
                Error::config(format!("no way to authenticate suits both sides: {text}")).hint(
                    "match the cluster's hadoop.security.authentication and hadoop.rpc.protection; \
                     `keytab` and `principal` are for clusters with Kerberos only",
                )
            }
            (HdfsError::UnsupportedFeature(text), _) if text.contains("encryption zone") => {
                Error::config("it is in an HDFS encryption zone, which logferry cannot use")
                    .hint("choose a directory outside the zone")
            }
            (HdfsError::ChecksumError, _) => {
                Error::suspect("its checksums do not match").hint("run `hdfs fsck` on it")
            }
            (other, _) => Error::retry(first_line(&other.to_string())),
        }
    }
}

fn explain_exception(class: &str, text: &str, login: Option<&Login>) -> Error {
    let says = |phrase: &str| text.contains(phrase);
    match class {
        "StandbyException" => Error::retry("the NameNode is in standby"),
        _ if class == "SafeModeException" || says("in safe mode") => {
            Error::retry("the NameNode is in safe mode")
                .hint("wait for it to leave, or see why with `hdfs dfsadmin -safemode get`")
        }
        _ if class.contains("Quota") => Error::config(text)
            .hint("free some space or raise the quota; `hdfs dfs -count -q` shows it"),
        _ if says("SIMPLE authentication is not enabled") => {
            Error::config("the cluster requires Kerberos")
                .hint("set `keytab`, or run kinit and set `principal`")
        }
        _ if class == "SaslException" || says("GSS initiate failed") => {
            let who = login.map(Login::describe).unwrap_or_default();
            Error::config(format!("the NameNode refused the Kerberos login {who}: {text}"))
                .hint("check this host's clock, and dfs.namenode.kerberos.principal")
        }
        "AuthorizationException" => Error::config(text)
            .hint("with Kerberos, `user` is one to impersonate: remove it, or have it allowed"),
        "AccessControlException" => Error::config(text).hint(if login.is_some() {
            "give this principal access with `hdfs dfs -chown` or `-setfacl`"
        } else {
            "give this user access with `hdfs dfs -chown` or `-setfacl`, or set `user` (--user)"
        }),
        "ParentNotDirectoryException" => Error::config(format!("not a directory: {text}"))
            .hint("a file stands where a directory is needed; move it away"),
        "InvalidPathException" | "PathComponentTooLongException" => {
            Error::config(text).hint("change `to` or `bucket`; HDFS allows no colon in a name")
        }
        "MaxDirectoryItemsExceededException" => {
            Error::config(text).hint("move old directories away, or add a level to `bucket`")
        }
        _ if says("could only be") => Error::retry(text)
            .hint("too few DataNodes are up and have room; see `hdfs dfsadmin -report`"),
        _ if says("block size") || says("Requested replication") => {
            Error::config(text).hint("change dfs.blocksize or dfs.replication")
        }
        _ => Error::retry(format!("{class}: {text}")),
    }
}

fn first_line(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default().trim().trim_end_matches('.');
    printable(&line.chars().take(CAUSE_CHARS_MAX).collect::<String>())
}
