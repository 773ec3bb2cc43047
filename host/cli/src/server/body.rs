//! Reading a request's body, within limits on its size and time, and on all bodies together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes, HttpBody};
use skillhost::config::ServerSettings;
use skillhost::{Error, ErrorCode, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Server;
use crate::invalid;

/// A body up to this size needs no room, so that large ones cannot crowd it out.
const SMALL: usize = 64 * 1024;

/// The bytes of large bodies that a node holds at once.
pub fn room(settings: &ServerSettings) -> Arc<Semaphore> {
    Semaphore::new((10 * 1024 * settings.body_kb as usize).max(256 << 20)).into()
}

struct Held {
    bytes: Vec<u8>,
    _room: Vec<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Server {
    /// Each megabyte must come within the client's timeout.
    pub(super) async fn read_body(&self, mut body: Body, limit: usize) -> Result<Bytes> {
        let too_large = || {
            Error::new(
                ErrorCode::TooLarge,
                format!("this request's body may have {limit} bytes at most"),
            )
        };
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let (started, patience) =
            (Instant::now(), Duration::from_secs(self.settings().client_timeout_seconds.into()));
        let (mut bytes, mut room) = (Vec::new(), Vec::new());
        loop {
            let next =
                std::future::poll_fn(|context| std::pin::Pin::new(&mut body).poll_frame(context));
            let deadline = started + patience * (1 + (bytes.len() >> 20) as u32);
            let frame = tokio::time::timeout_at(deadline.into(), next)
                .await
                .map_err(|_| invalid("the body came too slowly"))?;
            let Some(frame) = frame.transpose().map_err(|_| invalid("the body is cut short"))?
            else {
                return Ok(Bytes::from_owner(Held { bytes, _room: room }));
            };
            bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            if bytes.len() > limit {
                return Err(too_large());
            }
            while (room.len() + 1) * SMALL < bytes.len() {
                let more = self.bodies.clone().try_acquire_many_owned(SMALL as u32);
                room.push(more.map_err(|_| crate::room::full())?);
            }
        }
    }
}
