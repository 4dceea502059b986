//! Huawei Cloud's `SDK-HMAC-SHA256` request signature.

use std::collections::BTreeMap;
use std::env;

use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use reqwest::Url;
use sha2::{Digest, Sha256};

use crate::model::{Access, Error, Result};

const ALGORITHM: &str = "SDK-HMAC-SHA256";

/// Not `Debug`, since it holds secrets.
pub struct Keys {
    id: String,
    secret: String,
    /// Comes with temporary keys.
    token: Option<String>,
}

impl Keys {
    /// The store's keys, else those in the variables that Huawei's own SDKs read.
    pub fn find(access: &Access) -> Result<Self> {
        if let (Some(id), Some(secret)) = (&access.access_key_id, &access.secret_access_key) {
            let token = access.session_token.clone().filter(|token| !token.is_empty());
            return Ok(Self { id: id.clone(), secret: secret.clone(), token });
        }
        let variable = |name| env::var(format!("HUAWEICLOUD_SDK_{name}")).ok();
        match ["AK", "SK", "SECURITY_TOKEN"].map(|name| variable(name).filter(|v| !v.is_empty())) {
            [Some(id), Some(secret), token] => Ok(Self { id, secret, token }),
            _ => Err(Error::config("DLI needs an access key").hint(
                "set access_key_id and secret_access_key for the store in `to`, \
                 or HUAWEICLOUD_SDK_AK and HUAWEICLOUD_SDK_SK",
            )),
        }
    }

    /// The headers that authenticate a request. `url` has no query, and a path that is encoded
    /// as the signature wants it: all but letters, digits and `-._~`.
    pub fn sign(
        &self,
        method: &str,
        url: &Url,
        body: &[u8],
        now: Timestamp,
    ) -> BTreeMap<&'static str, String> {
        let date = now.strftime("%Y%m%dT%H%M%SZ").to_string();
        let mut headers = BTreeMap::from([
            ("content-type", "application/json".to_owned()),
            ("host", url.authority().to_owned()),
            ("x-sdk-date", date.clone()),
        ]);
        headers.extend(self.token.clone().map(|token| ("x-security-token", token)));
        let names = headers.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, v)| format!("{name}:{v}\n")).collect();
        let request = format!("{method}\n{}/\n\n{lines}\n{names}\n{}", url.path(), digest(body));
        let signature = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes())
            .expect("HMAC takes a key of any length")
            .chain_update(format!("{ALGORITHM}\n{date}\n{}", digest(request.as_bytes())));
        let (id, signature) = (&self.id, hex::encode(signature.finalize().into_bytes()));
        let proof = format!("Access={id}, SignedHeaders={names}, Signature={signature}");
        headers.insert("authorization", format!("{ALGORITHM} {proof}"));
        headers
    }

    /// The gateway quotes our signed headers when it rejects a signature.
    pub fn redact(&self, text: &str) -> String {
        self.token.as_ref().map_or_else(|| text.to_owned(), |token| text.replace(token, "***"))
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
