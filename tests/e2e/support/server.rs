//! An HTTP server on loopback that notes what it receives, and can misbehave.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub enum Answer {
    /// A status, further header lines, and a body.
    Full(u16, String, Vec<u8>),
    Never,
    /// The start of a response, and then the end of the connection.
    CutShort,
    /// One byte every 200 ms.
    Drip,
    /// This status, and a body that goes on for as long as it is read.
    Endless(u16),
}

impl Answer {
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::Full(200, String::new(), body.into())
    }

    pub fn redirect(status: u16, location: &str) -> Self {
        Self::Full(status, format!("location: {location}\r\n"), Vec::new())
    }
}

pub struct Server {
    pub origin: String,
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    heads: Mutex<Vec<String>>,
    connections: AtomicUsize,
    closed: AtomicUsize,
}

impl Server {
    /// `answer` gets each request's head and body.
    pub async fn start(answer: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0", answer).await
    }

    pub async fn start_at(
        address: &str,
        answer: impl Fn(&str, &[u8]) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let (address, state, answer) =
            (listener.local_addr().unwrap(), Arc::<State>::default(), Arc::new(answer));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (state, answer) = (shared.clone(), answer.clone());
                state.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(async move {
                    let _ = serve(stream, &state, &*answer).await;
                    state.closed.fetch_add(1, Ordering::SeqCst);
                });
            }
        });
        Self { origin: format!("http://{address}"), port: address.port(), state }
    }

    /// Answers each request with its own head.
    pub async fn echo() -> Self {
        Self::start(|head, _| Answer::ok(head)).await
    }

    pub fn permission(&self) -> String {
        format!("http:{}", self.origin)
    }

    pub fn heads(&self) -> Vec<String> {
        self.state.heads.lock().unwrap().clone()
    }

    /// How many requests have come for this path, whatever their query.
    pub fn count(&self, path: &str) -> usize {
        self.heads().iter().filter(|head| head.split([' ', '?']).nth(1) == Some(path)).count()
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub fn last(&self) -> String {
        self.heads().pop().expect("the server got a request")
    }

    pub fn connections(&self) -> usize {
        self.state.connections.load(Ordering::SeqCst)
    }

    pub fn all_closed(&self) -> bool {
        self.state.closed.load(Ordering::SeqCst) == self.connections()
    }
}

async fn serve(
    stream: TcpStream,
    state: &State,
    answer: &(dyn Fn(&str, &[u8]) -> Answer + Sync),
) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).await?;
    state.heads.lock().unwrap().push(head.clone());
    match answer(&head, &body) {
        Answer::Full(status, headers, body) => {
            let head = format!(
                "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\nconnection: close\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).await
        }
        Answer::CutShort => {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nx").await
        }
        Answer::Never => stream.read_to_end(&mut body).await.map(drop),
        Answer::Endless(status) => {
            stream.write_all(format!("HTTP/1.1 {status} X\r\n\r\n").as_bytes()).await?;
            loop {
                stream.write_all(&[b' '; 16 * 1024]).await?;
            }
        }
        Answer::Drip => {
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n").await?;
            loop {
                stream.write_all(b"x").await?;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
