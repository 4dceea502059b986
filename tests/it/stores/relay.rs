//! A TCP relay in front of a test server, which can spoil chosen requests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;

use memchr::memmem;

pub enum Mishap {
    /// The server acts, and the connection breaks in place of its reply.
    LoseReply,
    /// The connection breaks. The server gets the request after `release`; then `applied` hears.
    ApplyLate { release: Receiver<()>, applied: Sender<()> },
    /// The server never sees the request, and the client gets this answer to it.
    Answer(fn(&[u8]) -> Vec<u8>),
}

#[derive(Default)]
struct State {
    mishaps: Vec<(&'static str, Mishap)>,
    /// The start of each piece that clients sent.
    requests: Vec<Vec<u8>>,
    /// Requests go nowhere, as if the server were frozen.
    is_frozen: bool,
}

#[derive(Clone, Default)]
pub struct Relay(Arc<Mutex<State>>);

impl Relay {
    /// Gives the address to use in place of `server`.
    pub fn front(&self, server: &str) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (relay, server) = (self.clone(), server.to_owned());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (relay, server) = (relay.clone(), server.clone());
                thread::spawn(move || relay.serve(&client, &TcpStream::connect(server)?));
            }
        });
        address
    }

    /// The next request that holds `marker` meets `mishap`.
    pub fn spoil(&self, marker: &'static str, mishap: Mishap) {
        self.0.lock().unwrap().mishaps.push((marker, mishap));
    }

    pub fn all_mishaps_happened(&self) -> bool {
        self.0.lock().unwrap().mishaps.is_empty()
    }

    pub fn freeze(&self, is_frozen: bool) {
        self.0.lock().unwrap().is_frozen = is_frozen;
    }

    /// The requests since this was last asked.
    pub fn take_requests(&self) -> Vec<String> {
        let requests = std::mem::take(&mut self.0.lock().unwrap().requests);
        requests.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect()
    }

    fn serve(&self, client: &TcpStream, server: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let drops_reply = AtomicBool::new(false);
        thread::scope(|scope| {
            let replies = scope.spawn(|| pass_replies(server, client, &drops_reply));
            let outcome = self.pass_requests(client, server, &drops_reply);
            if let Ok(Some(applied)) = outcome {
                let _ = replies.join();
                let _ = applied.send(());
            }
            server.shutdown(Shutdown::Both)
        })
    }

    /// Gives whom to tell when the reply to a late request comes.
    fn pass_requests(
        &self,
        mut client: &TcpStream,
        mut server: &TcpStream,
        drops_reply: &AtomicBool,
    ) -> io::Result<Option<Sender<()>>> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = client.read(&mut buffer)?;
            let request = &buffer[..length];
            if request.is_empty() {
                return Ok(None);
            }
            let mut state = self.0.lock().unwrap();
            if state.is_frozen {
                continue;
            }
            state.requests.push(request[..length.min(1024)].to_vec());
            let is_met = |marker: &str| memmem::find(request, marker.as_bytes()).is_some();
            let met = state.mishaps.iter().position(|(marker, _)| is_met(marker));
            let mishap = met.map(|index| state.mishaps.remove(index).1);
            drop(state);
            match mishap {
                None => server.write_all(request)?,
                Some(Mishap::Answer(answer)) => client.write_all(&answer(request))?,
                Some(Mishap::LoseReply) => {
                    drops_reply.store(true, Ordering::SeqCst);
                    server.write_all(request)?;
                }
                Some(Mishap::ApplyLate { release, applied }) => {
                    drops_reply.store(true, Ordering::SeqCst);
                    client.shutdown(Shutdown::Both)?;
                    let _ = release.recv();
                    server.write_all(request)?;
                    return Ok(Some(applied));
                }
            }
        }
    }
}

fn pass_replies(mut server: &TcpStream, mut client: &TcpStream, drops_reply: &AtomicBool) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = server.read(&mut buffer) {
        if drops_reply.load(Ordering::SeqCst) || client.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = client.shutdown(Shutdown::Both);
}
