//! Starts a pipeline's threads, and starts them again after a failure or a changed table.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::{Builder, Scope};
use std::time::Duration;

use super::herald::Herald;
use super::intake::Intake;
use super::plan::{infer_columns, sample_heads};
use super::registrar::Registrar;
use super::round::{Sources, Stream};
use super::shared::{Shared, until};
use super::snapshot::save_status;
use super::{Home, Plan, TableLink, delivery};
use crate::catalog::Table;
use crate::commit::{Committer, Protocol, Target, backoff};
use crate::model::{Error, MINUTE, Response, Result, SECOND, Schema, lock, now};
use crate::observe::{Stage, State};
use crate::spool::{Duty, Spool};
use crate::store::Location;
use crate::tail::{self, Tailer};

const RESTART_BACKOFF_MAX: i64 = 15 * SECOND;
/// How long reading waits for the first attempt to register with the fleet.
const REGISTRATION_WAIT: Duration = Duration::from_secs(2);

pub(super) fn supervise(shared: &Shared) {
    let mut stream = None;
    let mut failures = 0;
    while !shared.live().stopped {
        let began_at = now();
        let outcome = guarded(|| run(shared, &mut stream));
        shared.update(|live| (live.state, live.intake_busy) = (State::Restarting, false));
        if let Err(error) = outcome {
            failures = if now() - began_at > MINUTE { 1 } else { failures + 1 };
            // What was read from a stream cannot be read again, so there is no going on.
            let hopeless = error.response != Response::Retry || stream.is_some();
            shared.fail_with(Stage::Config, error, began_at, hopeless);
            let pause = backoff(failures + 2, RESTART_BACKOFF_MAX, &mut fastrand::Rng::new());
            while !shared.wait(until(now() + pause), |live| live.stopped).stopped
                && stream.is_some()
            {}
        }
        shared.update(|live| live.halt = live.stopped);
    }
    *lock(&shared.tailer) = None;
    shared.update(|live| (live.state, live.spool) = (State::Stopped, None));
}

/// A bug in one pipeline must not end the others.
fn guarded(work: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::suspect("logferry hit a bug, described in its log")
            .hint("nothing is lost; please report it"))
    })
}

fn run(shared: &Shared, stream: &mut Option<Stream>) -> Result<()> {
    let config = &shared.config;
    let spool = open_spool(shared)?;
    let link = TableLink::new(config, &shared.stores)?;
    let (plan, table) = match &link {
        Some(link) => {
            plan_for_table(shared, &spool, link).map(|(plan, table)| (plan, Some(table)))?
        }
        None => (Plan::new(config, None, inferred_columns(shared, &spool)?)?, None),
    };
    let plan = Arc::new(plan);
    let root = plan.root.clone().ok_or_else(|| Error::config("there is no destination"))?;
    shared.stores.check(&root)?;
    start_tailer(shared, &spool, &plan, &root)?;
    if let Some(input) = lock(&shared.input).take() {
        *stream = Some(tail::read_stream(
            input.into_reader(shared.input_closed.clone()),
            plan.parser.clone(),
        ));
    }
    let committer = committer(shared, &spool, &plan, root.clone());
    let herald = (!shared.mode.ad_hoc || config.success_file)
        .then(|| Herald::new(shared, &spool, &root))
        .transpose()?;
    shared.recover(Stage::Config);
    shared.update(|live| live.plan = Some(plan.clone()));
    if !shared.mode.ad_hoc {
        save_status(shared);
    }

    std::thread::scope(|scope| {
        let mut workers =
            vec![spawn(scope, shared, "commit", || delivery::deliver(shared, committer))];
        if let (Some(link), Some(table)) = (&link, &table) {
            let registrar = Registrar { shared, spool: &spool, link, table };
            workers.push(spawn(scope, shared, "catalog", move || registrar.run()));
        }
        if let Some(herald) = herald {
            workers.push(spawn(scope, shared, "watermark", || herald.run()));
            drop(shared.wait(REGISTRATION_WAIT, |live| live.has_tried_to_report || live.halt));
        }
        let read = guarded(|| {
            Intake::new(Sources { shared, plan: &plan, spool: &spool, stream: stream.as_ref() })
                .run()
        });
        shared.update(|live| live.halt = true);
        workers.into_iter().map(|join| join()).fold(read, Result::and)
    })
}

/// Returns the function that joins the thread. If the thread ends, so do the others.
fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    shared: &'scope Shared,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> Box<dyn FnOnce() -> Result<()> + 'scope> {
    let thread = Builder::new().name(name.to_owned()).spawn_scoped(scope, || {
        let outcome = guarded(|| {
            work();
            Ok(())
        });
        shared.command(|live| live.halt = true);
        outcome
    });
    if thread.is_err() {
        shared.command(|live| live.halt = true);
    }
    Box::new(|| thread?.join().unwrap_or(Ok(())))
}

fn open_spool(shared: &Shared) -> Result<Arc<Spool>> {
    if let Some(spool) = shared.live().spool.clone() {
        return Ok(spool);
    }
    let config = &shared.config;
    let directory = Home(config.state_dir.clone()).spool_directory(&config.name);
    let spool = Arc::new(Spool::open(&directory, config.spool_size)?);
    shared.update(|live| {
        (live.totals_before, live.spool) = (Some(spool.usage().totals), Some(spool.clone()))
    });
    Ok(spool)
}

/// A service starts from the table as it last saw it, so that a hung catalog delays nothing.
fn plan_for_table(shared: &Shared, spool: &Spool, link: &TableLink) -> Result<(Plan, Table)> {
    let plan =
        |table: Table| Plan::new(&shared.config, Some(&table), None).map(|plan| (plan, table));
    let remembered = || link.remembered(spool).ok().flatten().and_then(|table| plan(table).ok());
    if let Some(planned) = shared.mode.follows.then(remembered).flatten() {
        return Ok(planned);
    }
    match link.fetch() {
        Ok(table) => {
            let planned = plan(table)?;
            link.remember(spool, &planned.1).map(|()| planned)
        }
        Err(error) if error.response == Response::Retry => remembered().ok_or(error),
        Err(error) => Err(error),
    }
}

/// Inferred once for each destination, so that the parts of later runs agree with the first.
fn inferred_columns(shared: &Shared, spool: &Spool) -> Result<Option<Schema>> {
    let config = &shared.config;
    if !shared.mode.ad_hoc || !Plan::needs_inference(config) {
        return Ok(None);
    }
    let note =
        format!("inferred {}", config.parse.parser.as_deref().unwrap_or_default().to_lowercase());
    // The first run may have been tried with other flags: only a schema that was used is binding.
    if let Some(schema) =
        spool.note(&note)?.filter(|_| spool.usage().totals.read > spool.usage().totals.rejected)
    {
        return Ok(Some(schema));
    }
    let mut heads = sample_heads(config)?;
    heads.extend(lock(&shared.input).as_mut().map(tail::Input::head).transpose()?);
    let is_empty = heads.iter().all(|head| head.bytes.trim_ascii().is_empty());
    if is_empty && shared.mode.follows {
        return Err(
            Error::retry("there are no records yet to infer columns from").hint("waiting for some")
        );
    }
    let schema = infer_columns(config, &heads)?;
    spool.set_note(&note, &schema).map(|()| Some(schema))
}

fn start_tailer(shared: &Shared, spool: &Spool, plan: &Plan, root: &Location) -> Result<()> {
    let config = &shared.config;
    let mut options = config.tail.clone();
    options.descriptors_max = shared.descriptors_max;
    options.catch_up = shared.live().catch_up;
    options.own_directories.push(config.state_dir.clone());
    let destinations = [root].into_iter().chain(&config.rejects).filter_map(Location::local_path);
    options.destinations.extend(destinations.map(ToOwned::to_owned));
    *lock(&shared.tailer) = None;
    let mut tailer = Tailer::new(options, plan.parser.clone(), spool.cursors()?)?;
    if shared.mode.follows {
        tailer.watch(shared.events.0.clone());
    }
    *lock(&shared.tailer) = Some(tailer);
    Ok(())
}

fn committer(shared: &Shared, spool: &Arc<Spool>, plan: &Plan, root: Location) -> Committer {
    let config = &shared.config;
    let duties =
        [(config.table.is_some(), Duty::Register), (config.success_file, Duty::MarkSuccess)];
    let target = Target {
        root,
        rejects: config.rejects.clone(),
        encoding: Some(plan.encoding),
        host: config.parse.host.clone(),
        duties: duties.into_iter().filter_map(|(wanted, duty)| wanted.then_some(duty)).collect(),
    };
    let stores = shared.stores.clone();
    let protocol = Protocol::new(spool.clone(), Arc::new(move |root| stores.open(root)), target);
    Committer::new(protocol, config.roll, fastrand::u64(..))
}
