//! SASL's GSSAPI mechanism (RFC 4752) in Thrift's framing.
//!
//! While negotiating, a message is a status byte and a frame; afterwards it is one frame, wrapped
//! if a protection was agreed. A frame is a 32-bit length and that many bytes.

use std::io::Read;
use std::str::FromStr;

use super::gssapi::{Login, SecurityContext};
use super::socket::Socket;
use super::wire::REPLY_BYTES_MAX;
use crate::catalog::complaint;
use crate::model::{Error, Result, printable};

const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

pub struct Kerberos {
    /// The metastore's principal, where `_HOST` stands for the host that we connect to.
    pub service: String,
    pub accepted: Vec<Protection>,
    pub login: Login,
}

/// `auth`, `auth-int` and `auth-conf`, with their bits in the server's offer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl Protection {
    pub const STRONGEST_FIRST: [Self; 3] = [Self::Privacy, Self::Integrity, Self::Authentication];
}

impl FromStr for Protection {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |known: &Self| format!("{known:?}").eq_ignore_ascii_case(text.trim());
        Self::STRONGEST_FIRST.into_iter().find(is_named).ok_or_else(|| {
            Error::config(format!("hadoop.rpc.protection has `{}`", printable(text)))
                .hint("expected authentication, integrity or privacy")
        })
    }
}

pub struct Session {
    context: SecurityContext,
    protection: Protection,
}

impl Session {
    pub fn negotiate(socket: &mut Socket, kerberos: &Kerberos, host: &str) -> Result<Self> {
        let service = kerberos.service.replace("_HOST", host);
        let mut context = SecurityContext::new(&kerberos.login, &service)?;
        let mut token = context.step(&[])?;
        send(socket, START, b"GSSAPI")?;
        let offer = loop {
            send(socket, OK, &token)?;
            let challenge = receive(socket, OK)?;
            if context.is_established() {
                break context.unwrap(&challenge, false)?;
            }
            token = context.step(&challenge)?;
        };
        let protection = choose(offer.first().copied().unwrap_or(0), &kerberos.accepted)?;
        let frame_bytes_max = if protection == Protection::Authentication { 0 } else { 0xff };
        let choice = [protection as u8, frame_bytes_max, 0, 0];
        send(socket, COMPLETE, &context.wrap(&choice, false)?)?;
        receive(socket, COMPLETE)?;
        Ok(Self { context, protection })
    }

    pub fn exchange(&mut self, socket: &mut Socket, request: &[u8]) -> Result<Vec<u8>> {
        if self.protection == Protection::Authentication {
            socket.send(&frame(request))?;
            return read_frame(socket);
        }
        let encrypted = self.protection == Protection::Privacy;
        socket.send(&frame(&self.context.wrap(request, encrypted)?))?;
        self.context.unwrap(&read_frame(socket)?, encrypted)
    }
}

fn choose(offered_bits: u8, accepted: &[Protection]) -> Result<Protection> {
    let mut offered = Protection::STRONGEST_FIRST.to_vec();
    offered.retain(|protection| offered_bits & *protection as u8 != 0);
    offered.iter().copied().find(|protection| accepted.contains(protection)).ok_or_else(|| {
        Error::config(format!("the server offers {offered:?}, and we accept {accepted:?}"))
            .hint("set hadoop.rpc.protection as it is on the metastore")
    })
}

fn send(socket: &mut Socket, status: u8, payload: &[u8]) -> Result<()> {
    Ok(socket.send(&[&[status], frame(payload).as_slice()].concat())?)
}

fn receive(socket: &mut Socket, expected: u8) -> Result<Vec<u8>> {
    let mut status = [0];
    socket.read_exact(&mut status)?;
    match status[0] {
        status if status == expected => read_frame(socket),
        BAD | ERROR => {
            let reason = complaint(&String::from_utf8_lossy(&read_frame(socket)?));
            Err(Error::retry(format!("the server refused the login: {reason}"))
                .hint("check hive.metastore.kerberos.principal and this host's clock"))
        }
        _ => Err(Error::config("the server does not speak SASL")
            .hint("set hive.metastore.sasl.enabled to false in the store's `properties`")),
    }
}

fn frame(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

fn read_frame(socket: &mut Socket) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    if length > REPLY_BYTES_MAX {
        return Err(Error::suspect(format!("a SASL frame claims {length} bytes")));
    }
    let mut payload = vec![0; length];
    socket.read_exact(&mut payload)?;
    Ok(payload)
}
