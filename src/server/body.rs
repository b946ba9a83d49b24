//! Reads a request body within the limits on size, time and memory in flight.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::limits::{
    BODY_BYTES, BODY_TIME, MEDIUM_BODY_BYTES, MEDIUM_ROOM_BYTES, SMALL_BODY_BYTES,
};
use super::reply::Refusal;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum BodySize {
    Small,
    Medium,
    Large,
}

impl BodySize {
    pub fn of(bytes: usize) -> Self {
        match bytes {
            ..=SMALL_BODY_BYTES => Self::Small,
            _ if bytes <= MEDIUM_BODY_BYTES => Self::Medium,
            _ => Self::Large,
        }
    }
}

/// The memory for bodies in flight. A body that finds none waits, and TCP holds its sender back:
/// refusing it at once would admit the write unreviewed.
pub struct BodyRoom {
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// A body, which holds its room until it is dropped.
pub struct Buffered {
    pub bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Default for BodyRoom {
    fn default() -> Self {
        Self {
            medium: Arc::new(Semaphore::new(MEDIUM_ROOM_BYTES)),
            large: Arc::new(Semaphore::new(BODY_BYTES)),
        }
    }
}

impl BodyRoom {
    pub async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<Buffered, Refusal> {
        let announced =
            body.size_hint().exact().map(|bytes| usize::try_from(bytes).unwrap_or(usize::MAX));
        // The API server always announces the length.
        let most = announced.unwrap_or(BODY_BYTES);
        if most > BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        let deadline = Instant::now() + BODY_TIME;
        let mut buffered =
            Buffered { bytes: Vec::with_capacity(most.min(SMALL_BODY_BYTES)), room: None };
        while let Some(frame) =
            timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::TooSlow)?
        {
            let frame = frame.map_err(|_| Refusal::Incomplete)?;
            let Some(data) = frame.data_ref() else { continue };
            let length = buffered.bytes.len() + data.len();
            if length > most {
                return Err(Refusal::TooLarge);
            }
            // Not before, so that merely announcing a large body holds nothing.
            if length > SMALL_BODY_BYTES && buffered.room.is_none() {
                let room = timeout_at(deadline, self.wait_for_room(most)).await;
                buffered.room = Some(room.ok().flatten().ok_or(Refusal::Busy)?);
                buffered.bytes.reserve_exact(most - buffered.bytes.len());
            }
            buffered.bytes.extend_from_slice(data);
        }
        Ok(buffered)
    }

    async fn wait_for_room(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let room = if BodySize::of(bytes) == BodySize::Large { &self.large } else { &self.medium };
        room.clone().acquire_many_owned(bytes.try_into().ok()?).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;
    use http_body_util::{Full, StreamBody};
    use hyper::body::Frame;

    use super::*;

    fn body(length: usize) -> Full<Bytes> {
        Full::new(vec![0; length].into())
    }

    #[tokio::test(start_paused = true)]
    async fn a_stalled_body_times_out() {
        let stalled = StreamBody::new(stream::pending::<Result<Frame<Bytes>, ()>>());
        let started = Instant::now();
        assert!(matches!(BodyRoom::default().read(stalled).await, Err(Refusal::TooSlow)));
        assert_eq!(started.elapsed(), BODY_TIME);
    }

    #[tokio::test]
    async fn an_endless_body_is_cut_off() {
        let chunk = Bytes::from(vec![0; 1 << 20]);
        let chunks = stream::repeat_with(|| Ok::<_, ()>(Frame::data(chunk.clone())));
        let room = BodyRoom::default();
        assert!(matches!(room.read(StreamBody::new(chunks)).await, Err(Refusal::TooLarge)));
        assert_eq!(room.large.available_permits(), BODY_BYTES);
    }

    #[tokio::test(start_paused = true)]
    async fn large_bodies_wait_for_each_other_and_delay_no_smaller_one() {
        let room = BodyRoom::default();
        let first = room.read(body(BODY_BYTES)).await.unwrap();
        let started = Instant::now();
        assert!(room.read(body(MEDIUM_BODY_BYTES)).await.is_ok());
        assert!(started.elapsed().is_zero());
        assert!(matches!(room.read(body(MEDIUM_BODY_BYTES + 1)).await, Err(Refusal::Busy)));
        assert_eq!(started.elapsed(), BODY_TIME);

        let (second, ()) = tokio::join!(room.read(body(BODY_BYTES)), async { drop(first) });
        assert!(second.is_ok());
    }
}
