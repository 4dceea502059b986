//! `check`: validates a config and, with `--connect`, tries all that its pipelines need.

use std::io::Write;
use std::sync::Arc;

use clap::Args;

use super::options::ConfigFlag;
use super::{Exit, say};
use crate::config::{PipelineConfig, shown};
use crate::model::{Error, Result, now};
use crate::observe::words::counted;
use crate::pipeline::{Home, Plan, TableLink};
use crate::store::{Location, Store, Stores};
use crate::tail::{TailOptions, Tailer};

#[derive(Args)]
pub struct Check {
    /// The pipelines to check [default: all]
    #[arg(value_name = "PIPELINE")]
    pipelines: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
    /// Also try each NameNode, the login, a real write, the table and the logs
    #[arg(long)]
    connect: bool,
}

impl Check {
    pub fn run(self) -> Result<Exit> {
        let config = self.config.load(&self.pipelines)?;
        say(format!("The config is valid: {}", counted(config.pipelines.len() as u64, "pipeline")));
        if self.connect {
            Home(config.state_dir.clone()).become_owner()?;
        }
        let stores = Stores::new(config.stores.clone());
        let mut report = Report { passed: true };
        for pipeline in &config.pipelines {
            say(format!("{}: to {}", pipeline.name, pipeline.destination().unwrap_or_default()));
            if self.connect {
                report.pipeline(pipeline, &stores);
            }
        }
        Ok(Exit::done_if(report.passed))
    }
}

struct Report {
    passed: bool,
}

impl Report {
    fn line(&mut self, what: &str, outcome: Result<String>) {
        match outcome {
            Ok(found) => say(format!("  ok    {what}: {found}")),
            Err(error) => {
                self.passed = false;
                say(format!("  FAIL  {what}: {}", error.message));
                error.hint.iter().for_each(|hint| say(format!("        {hint}")));
            }
        }
    }

    fn pipeline(&mut self, config: &PipelineConfig, stores: &Stores) {
        let plan = plan(config, stores);
        if let Some(name) = &config.table {
            let columns = |plan: &Plan| {
                format!(
                    "fits, with {}",
                    counted(plan.layout.schema.columns.len().max(1) as u64, "column")
                )
            };
            self.line(&format!("table {name}"), plan.as_ref().map(columns).map_err(Clone::clone));
        }
        let root = plan.as_ref().ok().and_then(|plan| plan.root.as_ref()).or(config.to.as_ref());
        // The default place for rejects is in the state directory, which is the service's to create.
        let rejects = config.rejects.iter().filter(|rejects| {
            !rejects.local_path().is_some_and(|path| path.starts_with(&config.state_dir))
        });
        for root in root.into_iter().chain(rejects) {
            self.destination(root, stores);
        }
        if let Ok(plan) = &plan
            && let Err(error) = self.logs(config, plan)
        {
            self.line("logs", Err(error));
        }
    }

    fn destination(&mut self, root: &Location, stores: &Stores) {
        stores.probe(root).into_iter().for_each(|(what, outcome)| self.line(&what, outcome));
        let written = stores.open(root).and_then(|store| try_write(&store));
        self.line(
            &format!("write to {}", shown(root)),
            written.map(|()| "written and removed".to_owned()),
        );
    }

    /// Starts on each file as a new pipeline would, and keeps nothing.
    fn logs(&mut self, config: &PipelineConfig, plan: &Plan) -> Result<()> {
        let options =
            TailOptions { descriptors_max: 64, skip_existing: false, ..config.tail.clone() };
        let mut tailer = Tailer::new(options, plan.parser.clone(), Vec::new())?;
        tailer.scan_all(now());
        // Files are read in turn, so this many steps give each its first.
        for _ in 0..2 * tailer.files().len() {
            tailer.next(now(), &mut Vec::new());
        }
        let (unreadable, readable): (Vec<_>, Vec<_>) =
            tailer.files().into_iter().partition(|file| file.problem.is_some());
        if !readable.is_empty() {
            self.line("logs", Ok(format!("{} readable", counted(readable.len() as u64, "file"))));
        }
        for file in unreadable {
            self.line(&file.path, Err(Error::config(file.problem.unwrap_or_default())));
        }
        tailer
            .unmatched()
            .iter()
            .for_each(|pattern| say(format!("  note  no file matches {pattern} yet")));
        Ok(())
    }
}

fn plan(config: &PipelineConfig, stores: &Stores) -> Result<Plan> {
    let table = TableLink::new(config, stores)?.map(|link| link.fetch()).transpose()?;
    Plan::new(config, table.as_ref(), None)
}

/// Goes through every step of a commit, where no reader looks.
fn try_write(store: &Arc<dyn Store>) -> Result<()> {
    // Not in a directory of their own, which would outlast them and be this user's alone.
    let staging = format!("_logferry/staging/check-{}.tmp", uuid::Uuid::new_v4());
    let target = format!("{staging}.done");
    let written = store.upload(&staging, &target).and_then(|mut upload| {
        upload.write_all(b"logferry check\n")?;
        upload.finish()?;
        upload.publish()
    });
    let removed = store.remove(&staging).and_then(|()| store.remove(&target));
    written.and(removed)
}
