//! A guest's log, which drops what is over its limit instead of failing the guest.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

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

/// WASI's stdout and stderr.
#[derive(Clone)]
pub(super) struct LogStream(pub Arc<Meter>);

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

#[async_trait::async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.log.write(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * 1024)
    }

    /// The default would allocate as many zeroes as the guest names.
    fn write_zeroes(&mut self, _: usize) -> StreamResult<()> {
        Ok(())
    }
}

impl AsyncWrite for LogStream {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.log.write(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
