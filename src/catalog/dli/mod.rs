//! Huawei Data Lake Insight: OBS tables, changed through SQL jobs.

mod client;
mod signature;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use client::{Answer, Client};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use signature::Keys;

use super::table::{schema_of, unsuitable, url_of};
use super::{Catalog, Partition, Table, TableName, complaint, ddl};
use crate::model::{Access, Context, Error, Format, Result, lock, printable};

const PARTITIONS_PER_JOB: usize = 100;
const JOB_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL_MIN: Duration = Duration::from_millis(200);
const POLL_INTERVAL_MAX: Duration = Duration::from_secs(5);

struct Dli {
    client: Client,
    queue: String,
    /// The statement and ID of a job whose end we did not see. A repeat waits for that job, so
    /// that a stalled queue is not filled with copies.
    unfinished: Mutex<Option<(String, String)>>,
}

pub(super) fn open(address: &str, access: &Access) -> Result<Arc<dyn Catalog>> {
    let (endpoint, project, queue) = parse_address(address).ok_or_else(|| {
        Error::config("this is not the address of a DLI queue")
            .hint("write dli://REGION/PROJECT_ID/QUEUE, and maybe ?endpoint=https://HOST")
    })?;
    let client = Client::new(endpoint, project, Keys::find(access)?);
    Ok(Arc::new(Dli { client, queue, unfinished: Mutex::new(None) }))
}

fn parse_address(address: &str) -> Option<(Url, String, String)> {
    let url = Url::parse(address).ok().filter(|url| url.username().is_empty())?;
    let (project, queue) = url.path().trim_matches('/').split_once('/')?;
    let region = url.host_str().filter(|_| url.port().is_none())?;
    let endpoint = match &url.query_pairs().collect::<Vec<_>>()[..] {
        [] => format!("https://dli.{region}.myhuaweicloud.com"),
        [(name, endpoint)] if name == "endpoint" => endpoint.to_string(),
        _ => return None,
    };
    let endpoint = Url::parse(&endpoint).ok()?;
    let is_origin = endpoint.as_str() == format!("{}/", endpoint.origin().ascii_serialization());
    let is_web = matches!(endpoint.scheme(), "https" | "http");
    (is_origin && is_web && [region, project, queue].into_iter().all(is_plain_name))
        .then(|| (endpoint, project.to_owned(), queue.to_owned()))
}

fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}

#[derive(Deserialize)]
struct Submitted {
    job_id: String,
    job_mode: Option<String>,
}

#[derive(Deserialize)]
struct JobStatus {
    status: String,
    message: Option<String>,
}

impl Dli {
    fn run(&self, database: &str, sql: String) -> Result<()> {
        let resumed = lock(&self.unfinished).take_if(|(earlier, _)| *earlier == sql);
        let id = match resumed {
            Some((_, id)) => id,
            None => {
                let job = json!({"sql": sql, "currentdb": database, "queue_name": self.queue});
                let job: Submitted = self.client.post(&["jobs", "submit-job"], &job)?.found()?;
                if job.job_mode.as_deref() == Some("sync") {
                    return Ok(());
                }
                job.job_id
            }
        };
        let outcome = self.wait_for(&id).unwrap_or_else(|unknown| {
            *lock(&self.unfinished) = Some((sql, id.clone()));
            Err(unknown)
        });
        outcome.context(|| format!("DLI job {}", printable(&id)))
    }

    /// Gives the job's outcome, or fails if that is still unknown.
    fn wait_for(&self, id: &str) -> Result<Result<()>> {
        let deadline = Instant::now() + JOB_TIMEOUT;
        let mut interval = POLL_INTERVAL_MIN;
        loop {
            std::thread::sleep(interval);
            let JobStatus { status, message } = match self.client.get(&["jobs", id, "status"])? {
                Answer::Found(job) => job,
                Answer::Missing(message) => return Ok(Err(Error::retry(message))),
            };
            let report = complaint(&format!("{status} {}", message.unwrap_or_default()));
            match status.as_str() {
                "FINISHED" => return Ok(Ok(())),
                "FAILED" | "CANCELLED" => return Ok(Err(Error::retry(report))),
                _ if Instant::now() >= deadline => {
                    return Err(Error::retry(format!("still {report} after {JOB_TIMEOUT:?}")));
                }
                _ => interval = (interval * 2).min(POLL_INTERVAL_MAX),
            }
        }
    }
}

#[derive(Deserialize)]
struct Description {
    columns: Vec<DescribedColumn>,
    table_type: String,
    data_type: Option<String>,
    data_location: Option<String>,
    create_table_sql: Option<String>,
}

#[derive(Deserialize)]
struct DescribedColumn {
    column_name: String,
    r#type: String,
    is_partition_column: Option<bool>,
}

impl Description {
    fn into_table(self, name: &TableName) -> Result<Table> {
        let location = match (self.table_type.as_str(), &self.data_location) {
            ("EXTERNAL", Some(location)) => url_of(location),
            ("VIEW", _) => return Err(unsuitable("is a view")),
            _ => return Err(unsuitable("keeps its data inside DLI, not in an OBS directory")),
        };
        let stored_as = self.data_type.as_deref().unwrap_or("an unknown format");
        if !stored_as.eq_ignore_ascii_case("parquet") {
            let stored_as = printable(stored_as);
            return Err(unsuitable(format_args!("is stored as {stored_as}, not as Parquet")));
        }
        if self.create_table_sql.is_some_and(|sql| sql.to_uppercase().contains("CLUSTERED BY")) {
            return Err(unsuitable("is bucketed (CLUSTERED BY)"));
        }
        let schema = |of_keys: bool| {
            let all = self.columns.iter();
            let chosen = all.filter(|c| c.is_partition_column.unwrap_or(false) == of_keys);
            schema_of(chosen.map(|c| (c.column_name.as_str(), c.r#type.as_str())))
        };
        let (columns, partition_keys) = (schema(false)?, schema(true)?);
        Ok(Table { name: name.clone(), location, columns, partition_keys, format: Format::Parquet })
    }
}

impl Catalog for Dli {
    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        self.client
            .get::<Description>(&["databases", &name.database, "tables", &name.table])
            .and_then(|answer| match answer {
                Answer::Found(description) => description.into_table(name).map(Some),
                Answer::Missing(_) => Ok(None),
            })
            .context(|| format!("table {name}"))
    }

    fn create_table(&self, table: &Table) -> Result<()> {
        let create = || {
            table.check()?;
            if table.format != Format::Parquet {
                return Err(Error::config("a DLI table needs format = \"parquet\"").key("format"));
            }
            self.run(&table.name.database, ddl(table))
        };
        create().context(|| format!("create table {}", table.name))
    }

    fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        let add = || {
            table.resolve(partitions)?.chunks(PARTITIONS_PER_JOB).try_for_each(|batch| {
                self.run(&table.name.database, ddl::add_partitions(table, batch))
            })
        };
        add().context(|| format!("add partitions to {}", table.name))
    }
}
