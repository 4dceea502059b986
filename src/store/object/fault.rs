//! Words opendal's errors, whose own text holds whole responses and signed requests.

use std::error::Error as _;

use opendal::ErrorKind;

use crate::model::{Error, printable};

const CAUSE_CHARS_MAX: usize = 300;

/// The service's own code and message where there are some, else the deepest cause.
pub fn cause(error: &opendal::Error) -> String {
    let text = error.message();
    let field = |name: &str| text.split_once(&format!("{name}: \""))?.1.split('"').next();
    let deepest = std::iter::successors(error.source(), |&source| source.source()).last();
    let cause = match (field("code"), field("message"), deepest) {
        (Some(code), Some(message), _) if !code.is_empty() => format!("{code}: {message}"),
        (_, _, Some(deepest)) => format!("{text}: {deepest}"),
        // The answer to a HEAD request has no body.
        _ if error.kind() == ErrorKind::PermissionDenied => "access denied".to_owned(),
        _ => match error.to_string().split_once("status: ").and_then(|(_, rest)| rest.get(..3)) {
            Some(status) => format!("HTTP status {status} {text}"),
            None => text.to_owned(),
        },
    };
    printable(&cause.trim_end_matches(['.', ' ']).chars().take(CAUSE_CHARS_MAX).collect::<String>())
}

pub fn explain(error: &opendal::Error, credential_variables: [&str; 2]) -> Error {
    let cause = cause(error);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| cause.contains(phrase));
    let hint = if says(&["NoSuchBucket"]) {
        "create the bucket, or check its name"
    } else if says(&["RequestTimeTooSkewed"]) {
        "this host's clock is wrong; set it with NTP"
    } else if says(&["PermanentRedirect", "HTTP status 301", "AuthorizationHeaderMalformed"]) {
        "check `region` and `endpoint`"
    } else if says(&["InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken"]) {
        "check `access_key_id` and `secret_access_key`"
    } else if error.kind() == ErrorKind::PermissionDenied {
        "check the keys, and that they may list the bucket and put, get and delete objects"
    } else if says(&["signing", "credential"]) {
        let [id, secret] = credential_variables;
        return Error::config(format!("no credentials were found ({cause})"))
            .hint(format!("set `access_key_id` and `secret_access_key`, or {id} and {secret}"));
    } else if says(&["certificate"]) {
        "add its CA to this host's trust store, or name the CA's file in SSL_CERT_FILE"
    } else if error.kind() == ErrorKind::ConfigInvalid {
        "check the store's options"
    } else {
        return Error::retry(cause).hint("if it lasts, check `endpoint` and the service");
    };
    Error::config(cause).hint(hint)
}
