//! Reads a request body within the limits on size, time and memory in flight.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::limits::{
    BODY_BYTES, BODY_TIME, MEDIUM_BODY_BYTES, MEDIUM_ROOM_BYTES, SLOWEST_UPLOAD, SMALL_BODY_BYTES,
    SPARE_ROOM_BYTES, UPLOAD_SLACK,
};
use super::reply::Refusal;

/// How often a body that waits looks for spare room, and a slow one for bodies that wait.
const POLL: Duration = Duration::from_millis(25);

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
///
/// A body grows in the spare room, so a slow client holds little. When that is used up, it waits for
/// room for all of its announced size, so that half-read bodies cannot block each other.
pub struct BodyRoom {
    spare: Arc<Semaphore>,
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
    /// Each body that waits for room holds a clone.
    waiters: Arc<()>,
}

/// A body, which holds its room until it is dropped.
pub struct Buffered {
    pub bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

struct Growing {
    bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

impl Default for BodyRoom {
    fn default() -> Self {
        Self {
            spare: Arc::new(Semaphore::new(SPARE_ROOM_BYTES)),
            medium: Arc::new(Semaphore::new(MEDIUM_ROOM_BYTES)),
            large: Arc::new(Semaphore::new(BODY_BYTES)),
            waiters: Arc::default(),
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
        let first = timeout_at(deadline, body.frame()).await.map_err(|_| Refusal::TooSlow)?;
        let first = first.transpose().map_err(|_| Refusal::Incomplete)?;
        let first = first.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
        // Most reviews come in one piece, and need neither a copy nor room.
        if first.len() == most && most <= SMALL_BODY_BYTES {
            return Ok(Buffered { bytes: first, _room: None });
        }
        let Growing { bytes, room } = Box::pin(self.collect(first, body, most, deadline)).await?;
        Ok(Buffered { bytes: bytes.into(), _room: room })
    }

    /// `data` is the first piece of a body that has at most `most` bytes.
    async fn collect(
        &self,
        mut data: Bytes,
        mut body: impl Body<Data = Bytes> + Unpin,
        most: usize,
        deadline: Instant,
    ) -> Result<Growing, Refusal> {
        let mut buffered =
            Growing { bytes: Vec::with_capacity(most.min(SMALL_BODY_BYTES)), room: None };
        let mut slack = UPLOAD_SLACK;
        loop {
            let length = buffered.bytes.len() + data.len();
            if length > most {
                return Err(Refusal::TooLarge);
            }
            if length > buffered.bytes.capacity() {
                let growth = self.grow(&mut buffered, most.min(2 * length), most);
                timeout_at(deadline, growth).await.ok().flatten().ok_or(Refusal::Busy)?;
            }
            buffered.bytes.extend_from_slice(&data);
            let earned = Duration::from_secs_f64(data.len() as f64 / SLOWEST_UPLOAD as f64);
            slack = UPLOAD_SLACK.min(slack + earned);
            // hyper reuses its buffer only once no piece of it is held.
            drop(data);
            let frame = match buffered.room {
                None => timeout_at(deadline, body.frame()).await.ok(),
                Some(_) => self.next_frame_in_time(&mut body, deadline, &mut slack).await,
            };
            let Some(frame) = frame.ok_or(Refusal::TooSlow)? else { return Ok(buffered) };
            data = frame.map_err(|_| Refusal::Incomplete)?.into_data().unwrap_or_default();
        }
    }

    /// None at the deadline, or once the client has used up its `slack` while others wait.
    async fn next_frame_in_time<B: Body + Unpin>(
        &self,
        body: &mut B,
        deadline: Instant,
        slack: &mut Duration,
    ) -> Option<Option<Result<Frame<B::Data>, B::Error>>> {
        loop {
            let started = Instant::now();
            let frame = timeout(POLL, body.frame()).await.ok();
            // A busy server is not the client's fault.
            *slack = slack.saturating_sub(started.elapsed().min(POLL));
            let is_in_the_way = slack.is_zero() && Arc::strong_count(&self.waiters) > 1;
            if is_in_the_way || Instant::now() > deadline {
                return None;
            } else if frame.is_some() {
                return frame;
            }
        }
    }

    /// Gets room for `wanted` bytes, or else for the `most` that the body can have.
    async fn grow(&self, buffered: &mut Growing, wanted: usize, most: usize) -> Option<()> {
        let own = if BodySize::of(most) == BodySize::Large { &self.large } else { &self.medium };
        let mut for_all = pin!(own.clone().acquire_many_owned(most.try_into().ok()?));
        let held = buffered.room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let mut waiter = None;
        let capacity = loop {
            if let Ok(more) =
                self.spare.clone().try_acquire_many_owned((wanted - held).try_into().ok()?)
            {
                match &mut buffered.room {
                    Some(room) => room.merge(more),
                    None => buffered.room = Some(more),
                }
                break wanted;
            } else if let Ok(room) = timeout(POLL, &mut for_all).await {
                buffered.room = Some(room.ok()?);
                break most;
            }
            waiter.get_or_insert_with(|| self.waiters.clone());
        };
        buffered.bytes.reserve_exact(capacity - buffered.bytes.len());
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use futures_util::future::join_all;
    use futures_util::stream;
    use http_body_util::{Full, StreamBody};
    use hyper::body::SizeHint;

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

    /// It announces `most` bytes, sends `sent` of them, and stalls.
    struct Stalling {
        most: usize,
        sent: Option<usize>,
    }

    impl Body for Stalling {
        type Data = Bytes;
        type Error = ();

        fn poll_frame(
            mut self: Pin<&mut Self>,
            _: &mut Context,
        ) -> Poll<Option<Result<Frame<Bytes>, ()>>> {
            let frame = self.sent.take().map(|length| Ok(Frame::data(vec![0; length].into())));
            frame.map_or(Poll::Pending, |frame| Poll::Ready(Some(frame)))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(self.most as u64)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn slow_clients_hold_no_room_that_a_fast_one_waits_for() {
        const MIB: usize = 1 << 20;
        // How many stall, what each announces and sends, and the longest delay in milliseconds.
        let cases = [
            (200, MEDIUM_BODY_BYTES, SMALL_BODY_BYTES + 1, 0),
            (200, BODY_BYTES, SMALL_BODY_BYTES + 1, 0),
            (200, MEDIUM_BODY_BYTES, MEDIUM_BODY_BYTES - 1, 1200),
            (500, BODY_BYTES, SMALL_BODY_BYTES + 1, 1200),
            (3, BODY_BYTES, 8 * MIB, 1200),
        ];
        for (clients, most, sent, longest) in cases {
            for length in [SMALL_BODY_BYTES + 1, 2 * MIB] {
                let (room, started) = (BodyRoom::default(), Instant::now());
                let slow = (0..clients).map(|_| room.read(Stalling { most, sent: Some(sent) }));
                let fast = async {
                    tokio::time::sleep(POLL).await;
                    room.read(body(length)).await.map(|_| started.elapsed() - POLL)
                };
                let took = tokio::join!(join_all(slow), fast).1.unwrap();
                assert!(took.as_millis() <= longest, "{clients} × {sent} of {most}: {took:?}");
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn large_bodies_wait_for_each_other_and_delay_no_smaller_one() {
        let room = BodyRoom::default();
        let _spare = room.read(body(SPARE_ROOM_BYTES)).await.unwrap();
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
