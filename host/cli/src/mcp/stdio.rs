//! MCP on standard input and output. Unlike the library's own transport, it holds each line to the
//! host's rules for JSON, and answers one that it cannot read, so that no client waits for ever.

use std::io::{self, BufRead, Read};

use axum::body::Bytes;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use skillhost::{Error, ErrorCode};
use tokio::io::{Empty, Stdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::{Envelope, Skills};
use crate::room::Room;

const MAX_LINE: usize = 16 << 20;

/// A line's text is absent if it was too long to keep.
type Line = (Envelope, Option<Bytes>);

enum Incoming {
    Message(Box<ClientJsonRpcMessage>),
    /// The answer to a line that was refused.
    Refusal(Box<ServerJsonRpcMessage>),
}

struct Stdio {
    incoming: mpsc::Receiver<Incoming>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    refusing: Option<JoinHandle<io::Result<()>>>,
}

impl Skills {
    /// Serves until the input ends.
    pub async fn serve_stdio(self) {
        let ((send_line, lines), (send, incoming)) = (mpsc::channel(1), mpsc::channel(1));
        // A thread of its own, as the runtime would wait for a blocked read when it shuts down.
        std::thread::spawn(move || {
            while let Ok(Some(line)) = next_line(&mut io::stdin().lock())
                && send_line.blocking_send(line).is_ok()
            {}
        });
        tokio::spawn(parse_lines(lines, Room::new(self.host.settings()), send));
        let output = AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout());
        if let Ok(service) =
            rmcp::serve_server(self, Stdio { incoming, output, refusing: None }).await
        {
            let _ = service.waiting().await;
        }
    }
}

/// The next that is not blank.
fn next_line(input: &mut impl BufRead) -> io::Result<Option<Line>> {
    let mut text = Vec::new();
    loop {
        text.clear();
        if input.by_ref().take(MAX_LINE as u64 + 1).read_until(b'\n', &mut text)? == 0 {
            return Ok(None);
        }
        let start = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        if text.len() > MAX_LINE && !text.ends_with(b"\n") {
            // Some clients write the id last.
            let mut rest = io::BufReader::new(RestOfLine(Some(input)));
            let envelope = Envelope::read(start.chain(&mut rest));
            io::copy(&mut rest, &mut io::sink())?;
            return Ok(Some((envelope, None)));
        }
        if !start.trim_ascii().is_empty() {
            return Ok(Some((Envelope::read(start), Some(text.into()))));
        }
    }
}

struct RestOfLine<R>(Option<R>);

impl<R: BufRead> Read for RestOfLine<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(input) = &mut self.0 else { return Ok(0) };
        let mut part = Vec::new();
        input.take(buffer.len() as u64).read_until(b'\n', &mut part)?;
        buffer[..part.len()].copy_from_slice(&part);
        self.0.take_if(|_| part.ends_with(b"\n"));
        Ok(part.len())
    }
}

async fn parse_lines(mut lines: mpsc::Receiver<Line>, room: Room, send: mpsc::Sender<Incoming>) {
    while let Some((envelope, text)) = lines.recv().await {
        let parsed = match text {
            Some(text) => room.parse::<ClientJsonRpcMessage>(text).await,
            None => Err(Error::new(
                ErrorCode::TooLarge,
                format!("a line may have {MAX_LINE} bytes at most"),
            )),
        };
        let incoming = match parsed.map_err(|error| envelope.refusal(error)) {
            Ok((mut message, share)) => {
                message.insert_extension(share);
                Incoming::Message(message.into())
            }
            // The id is then of a question of ours, which must not wait on.
            Err(error) if envelope.is_response && envelope.id.is_some() => {
                Incoming::Message(ClientJsonRpcMessage::error(error, envelope.id).into())
            }
            Err(error)
                if envelope.is_whole && envelope.id.is_none() && envelope.method.is_some() =>
            {
                tracing::warn!(reason = ?error.message, "a notification was refused");
                continue;
            }
            Err(error) => Incoming::Refusal(ServerJsonRpcMessage::error(error, envelope.id).into()),
        };
        if send.send(incoming).await.is_err() {
            return;
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    /// The library may drop this future at any await, so a refusal is written by a task.
    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                let _ = refusing.await;
                self.refusing = None;
            }
            match self.incoming.recv().await? {
                Incoming::Message(message) => return Some(*message),
                Incoming::Refusal(answer) => {
                    self.refusing = Some(tokio::spawn(self.output.send(*answer)))
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
