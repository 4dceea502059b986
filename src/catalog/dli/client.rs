//! Signed, blocking calls to DLI's REST API, patient with throttling.

use std::sync::OnceLock;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Runtime;

use super::signature::Keys;
use crate::catalog::complaint;
use crate::model::{Context, Error, Result, now, timestamp_of};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES_MAX: usize = 4 << 20;
/// Each is stretched at random, by up to as much again, to spread a fleet out.
const THROTTLED_PAUSES_MS: [u64; 4] = [250, 500, 1000, 2000];
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

const NO_SUCH_OBJECT: &str = "DLI.0002";
const THROTTLED: &str = "APIGW.0308";
const SERVER_FAULT: &str = "DLI.0999";

pub struct Client {
    endpoint: Url,
    project: String,
    keys: Keys,
    http: OnceLock<Http>,
}

pub enum Answer<T> {
    Found(T),
    /// DLI's words on the table, queue or job that does not exist.
    Missing(String),
}

impl<T> Answer<T> {
    pub fn found(self) -> Result<T> {
        match self {
            Self::Found(value) => Ok(value),
            Self::Missing(message) => Err(Error::config(message)),
        }
    }
}

impl Client {
    pub fn new(endpoint: Url, project: String, keys: Keys) -> Self {
        Self { endpoint, project, keys, http: OnceLock::new() }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Answer<T>> {
        self.call(Method::GET, path, "")
    }

    pub fn post<T: DeserializeOwned>(&self, path: &[&str], body: &Value) -> Result<Answer<T>> {
        self.call(Method::POST, path, &body.to_string())
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: &str,
    ) -> Result<Answer<T>> {
        let path = path.iter().map(|part| utf8_percent_encode(part, RESERVED).to_string());
        let mut url = self.endpoint.clone();
        url.set_path(&format!("/v1.0/{}/{}", self.project, path.collect::<Vec<_>>().join("/")));
        let attempts = || {
            let mut reply = self.send(&method, &url, body)?;
            for pause in THROTTLED_PAUSES_MS {
                if reply.is_throttled() {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(pause..2 * pause)));
                    reply = self.send(&method, &url, body)?;
                }
            }
            reply.into_answer(&self.keys)
        };
        attempts().context(|| format!("{method} {url}"))
    }

    fn send(&self, method: &Method, url: &Url, body: &str) -> Result<Reply> {
        let http = match self.http.get() {
            Some(http) => http,
            None => Http::new().map(|http| self.http.get_or_init(|| http))?,
        };
        let mut request = http.client.request(method.clone(), url.clone()).body(body.to_owned());
        let now = timestamp_of(now());
        for (name, value) in self.keys.sign(method.as_str(), url, body.as_bytes(), now) {
            request = request.header(name, value);
        }
        http.runtime.block_on(async {
            let mut response = request.send().await.map_err(unreachable)?;
            let mut bytes = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > REPLY_BYTES_MAX {
                    let limit = REPLY_BYTES_MAX >> 20;
                    return Err(Error::suspect(format!("the reply is over {limit} MiB")));
                }
            }
            // A proxy's error page is not JSON; its status says enough.
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            Ok(Reply { status: response.status(), body })
        })
    }
}

struct Http {
    client: reqwest::Client,
    /// Has no thread of its own: it runs only within a call.
    runtime: Runtime,
}

impl Http {
    fn new() -> Result<Self> {
        // This fails only if an object store has installed the same provider first.
        #[allow(deprecated, reason = "only for having no post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder()
            .timeout(REQUEST_TIMEOUT)
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            // Between calls nothing would notice that the server has closed a connection.
            .pool_max_idle_per_host(0)
            .user_agent(concat!("logferry/", env!("CARGO_PKG_VERSION")))
            .build()
            .map_err(unreachable)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { client, runtime })
    }
}

/// reqwest names the cause only at the end of its chain.
fn unreachable(error: reqwest::Error) -> Error {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    Error::retry(chain.last().map(ToString::to_string).unwrap_or_default())
}

struct Reply {
    status: StatusCode,
    body: Value,
}

impl Reply {
    fn text(&self, name: &str) -> &str {
        self.body[name].as_str().unwrap_or_default()
    }

    fn is_throttled(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS || self.text("error_code") == THROTTLED
    }

    fn into_answer<T: DeserializeOwned>(self, keys: &Keys) -> Result<Answer<T>> {
        // The status of a failed job may itself come marked as a failure.
        let is_failure = self.body["is_success"] == false && self.text("status").is_empty();
        if self.status.is_success() && !is_failure {
            return T::deserialize(self.body).map(Answer::Found).map_err(|error| {
                Error::suspect(format!("not DLI's reply: {}", complaint(&error.to_string())))
            });
        }
        let code = self.text("error_code");
        let words = format!("{code} {}{}", self.text("error_msg"), self.text("message"));
        let message = complaint(&format!("{}: {}", self.status, keys.redact(words.trim())));
        match self.status.as_u16() {
            _ if code == NO_SUCH_OBJECT => Ok(Answer::Missing(message)),
            _ if code == SERVER_FAULT || self.is_throttled() => Err(Error::retry(message)),
            401 | 403 => Err(Error::config(message)
                .hint("check the access key, its DLI permissions and this host's clock")),
            300..=407 => Err(Error::config(message)),
            _ => Err(Error::retry(message)),
        }
    }
}
