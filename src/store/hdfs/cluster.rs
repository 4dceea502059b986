//! Finds the active NameNode and keeps one session with it.
//!
//! hdfs-native tries NameNodes in turn, and a change sent to a frozen one never fails over. So a
//! session is bound to one NameNode, and is retired at the first sign of trouble. The next call
//! sends a stat to all of them at once and takes the first that serves it, so that a dead or
//! frozen one costs nothing once its standby is active.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hdfs_native::{Client, HdfsError};

use super::fault::Fault;
use super::kerberos::Login;
use super::settings::Settings;
use crate::model::{Error, Response, Result, lock};
use crate::store::Finding;
use crate::store::reactor::{Cut, Reactor};

/// Before asking a busy NameNode again.
const PAUSE: Duration = Duration::from_millis(250);

pub struct Cluster {
    pub settings: Settings,
    connection: Mutex<Connection>,
}

enum Connection {
    None,
    Open(Arc<Session>),
    Failed { at: Instant, error: Error },
}

/// hdfs-native leaks the sockets and tasks of a dropped client or an unclosed file. They all live
/// on the session's own runtime, and end with it when the last user of a retired session leaves.
pub struct Session {
    pub client: Client,
    pub reactor: Reactor,
    pub patience: Duration,
    namenode: String,
    retired: AtomicBool,
}

impl Session {
    pub fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    /// Makes a call to the NameNode, again and again while it asks for that.
    pub fn call<T>(&self, call: impl AsyncFn(&Client) -> Result<T, HdfsError>) -> Result<T, Fault> {
        let give_up = Instant::now() + self.patience;
        loop {
            match Fault::flatten(self.reactor.run(self.patience, call(&self.client))) {
                Err(fault) if fault.is_retriable() && Instant::now() < give_up => {
                    std::thread::sleep(PAUSE);
                }
                Err(fault) if fault.ends_session() => {
                    self.retire();
                    return Err(fault);
                }
                outcome => return outcome,
            }
        }
    }
}

impl Cluster {
    pub fn new(settings: Settings) -> Self {
        Self { settings, connection: Mutex::new(Connection::None) }
    }

    /// Makes a call that is safe to repeat.
    pub fn call<T>(&self, call: impl AsyncFn(&Client) -> Result<T, HdfsError>) -> Result<T> {
        self.call_in_session(call).map(|(answer, _)| answer)
    }

    /// An idle session may have outlived its NameNode, so the call gets a second one.
    pub fn call_in_session<T>(
        &self,
        call: impl AsyncFn(&Client) -> Result<T, HdfsError>,
    ) -> Result<(T, Arc<Session>)> {
        let mut session = self.session()?;
        let mut outcome = session.call(&call);
        if outcome.as_ref().is_err_and(Fault::ends_session) {
            session = self.session()?;
            outcome = session.call(&call);
        }
        match outcome {
            Ok(answer) => Ok((answer, session)),
            Err(fault) if fault.is_transport() => {
                let cause = self.explain(&fault).message;
                Err(Error::retry(format!("NameNode {}: {cause}", session.namenode)))
            }
            Err(fault) => Err(self.explain(&fault)),
        }
    }

    pub fn explain(&self, fault: &Fault) -> Error {
        fault.explain(self.settings.login.as_ref())
    }

    fn session(&self) -> Result<Arc<Session>> {
        let asked = Instant::now();
        let mut connection = lock(&self.connection);
        match &*connection {
            Connection::Open(session) if !session.retired.load(Ordering::Relaxed) => {
                return Ok(Arc::clone(session));
            }
            // Callers that queued behind a search share its result, and do not each wait again.
            Connection::Failed { at, error } if *at >= asked => return Err(error.clone()),
            _ => {}
        }
        let outcome = self.connect().map(Arc::new);
        *connection = match &outcome {
            Ok(session) => Connection::Open(Arc::clone(session)),
            Err(error) => Connection::Failed { at: Instant::now(), error: error.clone() },
        };
        outcome
    }

    fn connect(&self) -> Result<Session> {
        let reactor = Reactor::start()?;
        if let Some(login) = &self.settings.login {
            self.log_in(login, &reactor)?;
        }
        let mut faults = Vec::new();
        for (namenode, answer) in self.ask_all(&reactor, true) {
            match answer {
                Ok(client) => {
                    log::debug!("NameNode {namenode} is active");
                    let (patience, retired) = (self.settings.patience, AtomicBool::new(false));
                    return Ok(Session { client, reactor, patience, namenode, retired });
                }
                Err(fault) => faults.push((namenode, fault)),
            }
        }
        if faults.iter().any(|(_, fault)| fault.is_expired_ticket()) {
            self.settings.login.iter().for_each(Login::discard_expired_ticket);
        }
        Err(self.none_active(&faults))
    }

    fn log_in(&self, login: &Login, reactor: &Reactor) -> Result<()> {
        let task = reactor.handle().spawn_blocking({
            let login = login.clone();
            move || login.log_in()
        });
        match reactor.run(self.settings.patience, task) {
            Ok(Ok(outcome)) => outcome,
            _ => Err(login.explain("Cannot contact any KDC in time")),
        }
    }

    /// Stats `/` on every NameNode at once, until all have answered or the patience runs out.
    fn ask_all(
        &self,
        reactor: &Reactor,
        until_active: bool,
    ) -> Vec<(String, Result<Client, Fault>)> {
        let Settings { namenodes, patience, .. } = &self.settings;
        let silence = || Err(Fault::Cut(Cut::Stalled(*patience)));
        let mut answers: Vec<_> = namenodes.iter().map(|name| (name.clone(), silence())).collect();
        let (sender, receiver) = smol::channel::unbounded();
        let tasks: Vec<_> = (namenodes.iter().enumerate())
            .map(|(index, namenode)| {
                let (client, sender) =
                    (self.settings.client(namenode, reactor.handle()), sender.clone());
                reactor.handle().spawn(async move {
                    let answer = async {
                        let client = client?;
                        client.get_file_info("/").await?;
                        Ok(client)
                    };
                    let _ = sender.try_send((index, answer.await.map_err(Fault::Hdfs)));
                })
            })
            .collect();
        drop(sender);
        let _ = reactor.run(*patience, async {
            while let Ok((index, answer)) = receiver.recv().await {
                let is_enough = until_active && answer.is_ok();
                answers[index].1 = answer;
                if is_enough {
                    break;
                }
            }
        });
        tasks.iter().for_each(tokio::task::JoinHandle::abort);
        answers
    }

    fn none_active(&self, faults: &[(String, Fault)]) -> Error {
        let mut states = Vec::new();
        for (namenode, fault) in faults {
            let error = self.explain(fault);
            if error.response == Response::FixConfig || error.hint.is_some() {
                return error;
            }
            let state = if fault.is_standby() { "standby" } else { &error.message };
            states.push(format!("{namenode}: {state}"));
        }
        let hint = if faults.iter().any(|(_, fault)| fault.is_standby()) {
            "wait for a failover, or check with `hdfs haadmin -getServiceState`"
        } else {
            "check that HDFS is up, and that these are its RPC addresses"
        };
        Error::retry(format!("no NameNode is active ({})", states.join(", "))).hint(hint)
    }

    /// The login and the state of each NameNode.
    pub fn probe(&self) -> Result<Vec<Finding>> {
        let reactor = Reactor::start()?;
        let mut findings = Vec::new();
        if let Some(login) = &self.settings.login {
            self.log_in(login, &reactor)?;
            findings.push(("Kerberos login".to_owned(), Ok(login.describe())));
        }
        let answers = self.ask_all(&reactor, false);
        let has_active = answers.iter().any(|(_, answer)| answer.is_ok());
        findings.extend(answers.into_iter().map(|(namenode, answer)| {
            let state = match answer {
                Ok(_) => Ok("active".to_owned()),
                Err(fault) if fault.is_standby() && has_active => Ok("standby".to_owned()),
                Err(fault) => Err(self.explain(&fault)),
            };
            (format!("NameNode {namenode}"), state)
        }));
        Ok(findings)
    }
}
