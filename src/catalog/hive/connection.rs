//! One logged-in connection to one metastore.

use std::io::BufReader;

use super::sasl::Session;
use super::settings::{Server, Settings};
use super::socket::Socket;
use super::wire::{self, Value};
use crate::catalog::complaint;
use crate::model::{Context, Result};

pub struct Connection {
    socket: Socket,
    sasl: Option<Session>,
    calls: i32,
}

pub enum Reply {
    Done(Value),
    /// An exception's number in the method's `throws` list, and its message.
    Threw(i16, String),
}

impl Connection {
    pub fn open(server: &Server, settings: &Settings) -> Result<Self> {
        let mut socket = Socket::connect(server, settings.timeout)?;
        let log_in = |kerberos| Session::negotiate(&mut socket, kerberos, &server.host);
        let sasl = settings.kerberos.as_ref().map(log_in).transpose().context(|| "Kerberos")?;
        let mut connection = Self { socket, sasl, calls: 0 };
        if let Some(user) = settings.user.as_deref().filter(|_| settings.announces_user) {
            // The metastore then touches HDFS as this user. Like Hive, we go on if it declines.
            connection.call("set_ugi", [user.into(), Value::texts([user])])?;
        }
        Ok(connection)
    }

    pub fn call<const N: usize>(&mut self, method: &str, arguments: [Value; N]) -> Result<Reply> {
        self.calls += 1;
        let request = wire::write_call(method, self.calls, &Value::record((1..).zip(arguments)))?;
        let result = match &mut self.sasl {
            Some(session) => {
                let reply = session.exchange(&mut self.socket, &request)?;
                wire::read_reply(reply.as_slice(), method, self.calls)
            }
            None => {
                self.socket.send(&request)?;
                wire::read_reply(BufReader::new(&mut self.socket), method, self.calls)
            }
        }?;
        Ok(match result.into_iter().next() {
            None => Reply::Done(Value::Absent),
            Some((0, value)) => Reply::Done(value),
            Some((number, exception)) => Reply::Threw(number, complaint(exception.field(1).text())),
        })
    }
}
