//! Reads a request body within the limits on size, time and memory in flight.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;

use super::limits::{
    BODY_BYTES, BODY_TIME, BYTES_IN_FLIGHT, FREE_BODY_BYTES, LARGE_BODY_BYTES, RESERVED_BYTES,
};
use super::reply::Refusal;

/// Counts bytes as they arrive, so that merely announcing a large body holds nothing.
#[derive(Default)]
pub struct InFlight(AtomicUsize);

/// A body, which counts as in flight until it is dropped.
pub struct Buffered<'a> {
    pub bytes: Vec<u8>,
    counted: usize,
    pool: &'a InFlight,
}

impl InFlight {
    pub async fn read(
        &self,
        mut body: impl Body<Data = Bytes> + Unpin,
    ) -> Result<Buffered<'_>, Refusal> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if announced > BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        let bytes = Vec::with_capacity(announced.min(FREE_BODY_BYTES));
        let mut buffered = Buffered { bytes, counted: 0, pool: self };
        let read_all = async {
            while let Some(frame) = body.frame().await {
                if let Some(data) = frame.map_err(|_| Refusal::Incomplete)?.data_ref() {
                    buffered.push(data, announced)?;
                }
            }
            Ok::<_, Refusal>(())
        };
        tokio::time::timeout(BODY_TIME, read_all).await.map_err(|_| Refusal::TooSlow)??;
        Ok(buffered)
    }
}

impl Buffered<'_> {
    fn push(&mut self, data: &[u8], announced: usize) -> Result<(), Refusal> {
        let length = self.bytes.len() + data.len();
        if length > BODY_BYTES {
            return Err(Refusal::TooLarge);
        }
        let extra = length.saturating_sub(FREE_BODY_BYTES) - self.counted;
        if extra > 0 {
            let is_large = length.max(announced) > LARGE_BODY_BYTES;
            let ceiling = BYTES_IN_FLIGHT - if is_large { RESERVED_BYTES } else { 0 };
            let grown = |total: usize| Some(total + extra).filter(|&total| total <= ceiling);
            self.pool.0.fetch_update(Relaxed, Relaxed, grown).map_err(|_| Refusal::Busy)?;
            self.counted += extra;
            if is_large {
                // Only the pages in use count, and growing in steps would hold two copies.
                self.bytes.reserve_exact(
                    if announced >= length { announced } else { BODY_BYTES } - self.bytes.len(),
                );
            }
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }
}

impl Drop for Buffered<'_> {
    fn drop(&mut self) {
        self.pool.0.fetch_sub(self.counted, Relaxed);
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
        let started = tokio::time::Instant::now();
        assert!(matches!(InFlight::default().read(stalled).await, Err(Refusal::TooSlow)));
        assert_eq!(started.elapsed(), BODY_TIME);
    }

    #[tokio::test]
    async fn an_endless_body_is_cut_off() {
        let chunk = Bytes::from(vec![0; 1 << 20]);
        let chunks = stream::repeat_with(|| Ok::<_, ()>(Frame::data(chunk.clone())));
        let pool = InFlight::default();
        assert!(matches!(pool.read(StreamBody::new(chunks)).await, Err(Refusal::TooLarge)));
        assert_eq!(pool.0.load(Relaxed), 0);
    }

    #[tokio::test]
    async fn large_bodies_leave_room_for_ordinary_ones() {
        let pool = InFlight::default();
        let first = pool.read(body(BODY_BYTES)).await.unwrap();
        let _second = pool.read(body(BODY_BYTES)).await.unwrap();
        assert!(matches!(pool.read(body(2 * LARGE_BODY_BYTES)).await, Err(Refusal::Busy)));
        assert!(pool.read(body(LARGE_BODY_BYTES)).await.is_ok());
        drop(first);
        assert!(pool.read(body(BODY_BYTES)).await.is_ok());
    }
}
