//! The metrics listener: just enough HTTP for a scraper, one request a connection.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use smol::Async;
use smol::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::server::{Server, impatiently};
use super::{Handler, Request, metrics};
use crate::model::{Error, Result};

const HEAD_BYTES_MAX: u64 = 32 << 10;

pub fn serve_metrics(address: SocketAddr, handler: Handler) -> Result<Server> {
    let listener = Async::<TcpListener>::bind(address).map_err(|error| {
        Error { message: format!("listening on {address}: {error}"), ..error.into() }
            .hint("set `metrics` to a free port on one of this host's addresses")
            .key("metrics")
    })?;
    Ok(serve(listener, handler))
}

fn serve(listener: Async<TcpListener>, handler: Handler) -> Server {
    let incoming = smol::stream::unfold(listener, |listener| async {
        Some((listener.accept().await, listener))
    });
    Server::spawn(incoming, move |(stream, _)| answer(stream, Arc::clone(&handler)))
}

async fn answer(mut stream: Async<TcpStream>, handler: Handler) -> io::Result<()> {
    let request_line = impatiently(read_head(&stream)).await?;
    let response = smol::unblock(move || respond(&request_line, &handler)).await;
    impatiently(stream.write_all(response.as_bytes())).await
}

/// Gives the request line; nothing if the head is cut short or too long.
async fn read_head(stream: &Async<TcpStream>) -> io::Result<String> {
    let mut reader = BufReader::new(stream.take(HEAD_BYTES_MAX));
    let (mut request_line, mut header) = (String::new(), Vec::new());
    reader.read_line(&mut request_line).await?;
    while reader.read_until(b'\n', &mut header).await? > 0 {
        if header.trim_ascii().is_empty() {
            return Ok(request_line);
        }
        header.clear();
    }
    Ok(String::new())
}

fn respond(request_line: &str, handler: &Handler) -> String {
    let words: Vec<&str> = request_line.split_ascii_whitespace().collect();
    let (status, body) = match words[..] {
        ["GET" | "HEAD", target, _] if target.split('?').next() == Some("/metrics") => {
            match scrape(handler) {
                Ok(text) => ("200 OK", text),
                Err(error) => ("503 Service Unavailable", format!("{error}\n")),
            }
        }
        ["GET" | "HEAD", _, _] => ("404 Not Found", "The metrics are at /metrics\n".to_owned()),
        [_, _, _] => ("405 Method Not Allowed", String::new()),
        _ => ("400 Bad Request", String::new()),
    };
    format!(
        "HTTP/1.1 {status}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\
         Content-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\n\r\n{}",
        body.len(),
        if words.first() == Some(&"HEAD") { "" } else { &body }
    )
}

fn scrape(handler: &Handler) -> Result<String> {
    let status = serde_json::from_value(handler(Request::Status)?).map_err(io::Error::from)?;
    Ok(metrics::exposition(status).map_err(io::Error::other)?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::observe::Status;

    #[test]
    fn each_request_gets_its_status_while_a_silent_client_waits() {
        let listener = Async::<TcpListener>::bind(([127, 0, 0, 1], 0)).unwrap();
        let address = listener.get_ref().local_addr().unwrap();
        let handler: Handler = Arc::new(|_| Ok(serde_json::json!(Status::default())));
        let _server = serve(listener, Arc::clone(&handler));
        let _silent = TcpStream::connect(address).unwrap();
        let send = |head: &str| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(format!("{head}\r\nHost: a\r\n\r\n").as_bytes()).unwrap();
            io::read_to_string(stream).unwrap()
        };
        assert!(send("GET /metrics?a=b HTTP/1.1").contains("\nlogferry_healthy 0\n"));
        assert!(send("HEAD /metrics HTTP/1.1").ends_with("\r\n\r\n"));
        assert!(send("GET / HTTP/1.1").starts_with("HTTP/1.1 404"));
        assert!(send("POST /metrics HTTP/1.1").starts_with("HTTP/1.1 405"));
        assert!(send("hello").starts_with("HTTP/1.1 400"));
        assert_eq!(serve_metrics(address, handler).err().unwrap().key, Some("metrics"));
    }
}
