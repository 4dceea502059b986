//! What differs between the object stores: the names of their settings, and their endpoints.

use std::env;

use opendal::Operator;
use opendal::services::{Cos, Obs, Oss, S3 as S3Service};

use super::ObjectStore;
use crate::model::{Error, Result, suggestion};
use crate::store::hadoop_conf::Properties;
use crate::store::{Kind, StoreOptions};

const OPTIONS: &[&str] =
    &["endpoint", "region", "access_key_id", "secret_access_key", "properties", "session_token"];

pub const S3: Kind = Kind {
    hadoop_scheme: "s3a",
    schemes: &["s3", "s3a"],
    options: OPTIONS,
    configure: |bucket, options| ObjectStore::configure(&AMAZON, bucket, options),
};

pub const OBS: Kind = Kind {
    hadoop_scheme: "obs",
    schemes: &["obs"],
    options: OPTIONS.split_at(OPTIONS.len() - 1).0,
    configure: |bucket, options| ObjectStore::configure(&HUAWEI, bucket, options),
};

pub const OSS: Kind = Kind {
    hadoop_scheme: "oss",
    schemes: &["oss"],
    options: OPTIONS,
    configure: |bucket, options| ObjectStore::configure(&ALIBABA, bucket, options),
};

pub const COS: Kind = Kind {
    hadoop_scheme: "cosn",
    schemes: &["cosn"],
    options: OPTIONS,
    configure: |bucket, options| ObjectStore::configure(&TENCENT, bucket, options),
};

pub struct Provider {
    /// opendal's names for `access_key_id`, `secret_access_key` and `session_token`.
    credential_names: [&'static str; 3],
    /// The variables that hold the first two when the options do not.
    pub credential_variables: [&'static str; 2],
    /// opendal's settings that `properties` may give.
    properties: &'static [&'static str],
    /// Completes the settings, given the region.
    locate: fn(&mut Properties, Option<&str>) -> Result<()>,
    build: fn(Properties) -> opendal::Result<Operator>,
}

const AMAZON: Provider = Provider {
    credential_names: ["access_key_id", "secret_access_key", "session_token"],
    credential_variables: ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"],
    properties: &[
        "checksum_algorithm",
        "default_acl",
        "default_storage_class",
        "disable_ec2_metadata",
        "enable_virtual_host_style",
        "external_id",
        "profile",
        "role_arn",
        "server_side_encryption",
        "server_side_encryption_aws_kms_key_id",
    ],
    locate: locate_s3,
    build: Operator::from_iter::<S3Service>,
};

const HUAWEI: Provider = Provider {
    credential_names: ["access_key_id", "secret_access_key", "security_token"],
    credential_variables: ["HUAWEI_CLOUD_ACCESS_KEY_ID", "HUAWEI_CLOUD_SECRET_ACCESS_KEY"],
    properties: &[],
    locate: locate_obs,
    build: Operator::from_iter::<Obs>,
};

const ALIBABA: Provider = Provider {
    credential_names: ["access_key_id", "access_key_secret", "security_token"],
    credential_variables: ["ALIBABA_CLOUD_ACCESS_KEY_ID", "ALIBABA_CLOUD_ACCESS_KEY_SECRET"],
    properties: &[
        "addressing_style",
        "role_arn",
        "server_side_encryption",
        "server_side_encryption_key_id",
    ],
    locate: |settings, region| {
        let region = region.map(|region| region.trim_start_matches("oss-"));
        default_endpoint(settings, region, "https://oss-REGION.aliyuncs.com")
    },
    build: Operator::from_iter::<Oss>,
};

const TENCENT: Provider = Provider {
    credential_names: ["secret_id", "secret_key", "security_token"],
    credential_variables: ["TENCENTCLOUD_SECRET_ID", "TENCENTCLOUD_SECRET_KEY"],
    properties: &[],
    locate: |settings, region| {
        default_endpoint(settings, region, "https://cos.REGION.myqcloud.com")
    },
    build: Operator::from_iter::<Cos>,
};

/// Properties that are for the catalog and not for the store.
fn is_for_metastore(name: &str) -> bool {
    name.starts_with("hive.") || name.starts_with("metastore.")
}

impl Provider {
    /// Uses no network.
    pub fn operator(&self, bucket: &str, options: &StoreOptions) -> Result<Operator> {
        let mut settings = options.properties.clone();
        settings.retain(|name, _| !is_for_metastore(name));
        if let Some(name) = settings.keys().find(|name| !self.properties.contains(&name.as_str())) {
            return Err(Error::config(format!("`{name}` is not a property of this kind of store"))
                .hint(suggestion(name, self.properties.iter().copied()))
                .key("properties"));
        }
        let credentials =
            [&options.access_key_id, &options.secret_access_key, &options.session_token];
        if let [Some(_), None, _] | [None, Some(_), _] | [None, None, Some(_)] = credentials {
            let [id, secret] = self.credential_variables;
            return Err(Error::config("only some of the credentials are set")
                .hint(format!(
                    "set both `access_key_id` and `secret_access_key`, or use {id} and {secret}"
                ))
                .key("access_key_id"));
        }
        for (name, value) in self.credential_names.into_iter().zip(credentials) {
            settings.extend(value.as_ref().map(|value| (name.to_owned(), value.trim().to_owned())));
        }
        settings.insert("bucket".to_owned(), bucket.to_owned());
        if let Some(text) = &options.endpoint {
            settings.insert("endpoint".to_owned(), endpoint(text)?);
        }
        (self.locate)(&mut settings, options.region.as_deref())?;
        (self.build)(settings).map_err(|error| {
            Error::config(super::fault::cause(&error)).hint("check the store's options")
        })
    }
}

fn endpoint(text: &str) -> Result<String> {
    let text = text.trim().trim_end_matches('/');
    let url = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    let is_plain = |url: reqwest::Url| {
        matches!(url.scheme(), "http" | "https") && !url.authority().contains('@')
    };
    if !reqwest::Url::parse(&url).is_ok_and(is_plain) {
        // It is not shown, since it may hold a key.
        return Err(Error::config("`endpoint` is not a plain HTTP or HTTPS URL")
            .hint("write it as https://HOST or http://HOST:PORT")
            .key("endpoint"));
    }
    Ok(url)
}

fn default_endpoint(settings: &mut Properties, region: Option<&str>, template: &str) -> Result<()> {
    if !settings.contains_key("endpoint") {
        let region = region.ok_or_else(no_region)?;
        settings.insert("endpoint".to_owned(), template.replace("REGION", region));
    }
    Ok(())
}

fn no_region() -> Error {
    Error::config("the bucket's region is not known")
        .hint("set `region` or `endpoint` under [stores.BUCKET], or pass --region or --endpoint")
        .key("to")
}

fn locate_s3(settings: &mut Properties, region: Option<&str>) -> Result<()> {
    let variable = |names: &[&str]| {
        names.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.is_empty())
    };
    if !settings.contains_key("endpoint")
        && let Some(text) = variable(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"])
    {
        settings.insert("endpoint".to_owned(), endpoint(&text)?);
    }
    let region = (region.map(str::to_owned))
        .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
        // What MinIO and Ceph answer to unless they are told otherwise.
        .or_else(|| settings.contains_key("endpoint").then(|| "us-east-1".to_owned()))
        .ok_or_else(no_region)?;
    settings.insert("region".to_owned(), region);
    if settings.contains_key("access_key_id") {
        settings.insert("disable_ec2_metadata".to_owned(), "true".to_owned());
    }
    Ok(())
}

fn locate_obs(settings: &mut Properties, region: Option<&str>) -> Result<()> {
    default_endpoint(settings, region, "https://obs.REGION.myhuaweicloud.com")?;
    // opendal would drop the port, and send the data to whatever listens on the usual one.
    if reqwest::Url::parse(&settings["endpoint"]).is_ok_and(|url| url.port().is_some()) {
        return Err(Error::config("an obs:// endpoint cannot have a port")
            .hint("use s3:// with this endpoint, since OBS also speaks the S3 protocol")
            .key("endpoint"));
    }
    Ok(())
}
