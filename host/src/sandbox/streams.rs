//! A guest's standard streams. By default its output goes to its log, which drops what is over its limit instead of failing the guest.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::meter::Meter;

pub(crate) struct Log {
    limit: usize,
    /// What was kept, and how many bytes were not.
    content: Mutex<(Vec<u8>, u64)>,
}

impl Log {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, content: Mutex::default() }
    }

    pub fn write(&self, bytes: &[u8]) {
        let (kept, dropped) = &mut *self.content.lock();
        let room = bytes.len().min(self.limit - kept.len());
        kept.extend_from_slice(&bytes[..room]);
        *dropped += (bytes.len() - room) as u64;
    }

    pub fn text(&self) -> String {
        let (kept, dropped) = &*self.content.lock();
        let text = String::from_utf8_lossy(kept);
        if *dropped == 0 {
            text.into()
        } else {
            format!("{text}\n[{dropped} more bytes were dropped]\n")
        }
    }
}

/// Takes what a guest writes.
pub(crate) trait Sink: Send + Sync {
    /// A larger write is cut short, and the guest is told how much of it was taken.
    fn largest_write(&self) -> usize {
        64 * 1024
    }

    /// False if it takes no more, which the guest sees as a broken pipe.
    fn write(&self, bytes: &[u8]) -> bool;
}

impl Sink for Meter {
    fn write(&self, bytes: &[u8]) -> bool {
        self.log.write(bytes);
        true
    }
}

/// The standard streams of an instance that has its own.
pub(crate) struct Streams {
    pub stdin: Input,
    pub stdout: Arc<dyn Sink>,
    pub stderr: Arc<dyn Sink>,
}

/// WASI's stdin: all of it, and what is left to read.
#[derive(Clone, Default)]
pub(crate) struct Input(usize, Arc<Mutex<Bytes>>);

impl Input {
    pub fn new(bytes: Bytes) -> Self {
        Self(bytes.len(), Arc::new(bytes.into()))
    }

    pub fn len(&self) -> usize {
        self.0
    }

    pub fn was_read(&self) -> bool {
        self.1.lock().len() < self.0
    }

    pub fn take(&self, count: usize) -> Bytes {
        let mut rest = self.1.lock();
        let count = count.min(rest.len());
        rest.split_to(count)
    }
}

impl IsTerminal for Input {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdinStream for Input {
    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        Box::new(io::Cursor::new(self.take(usize::MAX)))
    }

    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Input {
    async fn ready(&mut self) {}
}

impl InputStream for Input {
    fn read(&mut self, count: usize) -> StreamResult<Bytes> {
        Some(self.take(count))
            .filter(|bytes| count == 0 || !bytes.is_empty())
            .ok_or(StreamError::Closed)
    }
}

/// WASI's stdout or stderr.
#[derive(Clone)]
pub(super) struct Output(pub Arc<dyn Sink>);

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.write(&bytes).then_some(()).ok_or(StreamError::Closed)
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(self.0.largest_write())
    }

    /// The default would allocate as many zeroes as the guest names.
    fn write_zeroes(&mut self, _: usize) -> StreamResult<()> {
        Ok(())
    }
}

impl AsyncWrite for Output {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(
            self.0.write(bytes).then_some(bytes.len()).ok_or(io::ErrorKind::BrokenPipe.into()),
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
