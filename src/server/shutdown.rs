//! Shuts down without failing a request.

use std::io;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::limits::FINISH_TIME;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Readiness fails and every answer closes its connection, but requests are still served.
    pub draining: CancellationToken,
    /// Nothing new is accepted.
    pub closing: CancellationToken,
    /// The open connections.
    pub tasks: TaskTracker,
}

pub enum Exit {
    Clean,
    /// A second signal cut the shutdown short.
    Forced,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) -> SignalKind {
        tokio::select! {
            _ = self.terminate.recv() => SignalKind::terminate(),
            _ = self.interrupt.recv() => SignalKind::interrupt(),
        }
    }
}

impl Shutdown {
    /// Waits for a signal, then shuts down. `delay` gives the Service time to stop sending
    /// requests.
    pub async fn on(&self, mut signals: Signals, delay: Duration) -> Exit {
        // Ctrl-C comes from a person at a terminal, so there is no Service to wait for.
        let delay =
            if signals.next().await == SignalKind::interrupt() { Duration::ZERO } else { delay };
        self.draining.cancel();
        tracing::info!(delay = %humantime::format_duration(delay), "shutting down");
        let wind_down = async {
            tokio::time::sleep(delay).await;
            self.closing.cancel();
            self.tasks.close();
            if tokio::time::timeout(FINISH_TIME, self.tasks.wait()).await.is_err() {
                tracing::warn!(connections = self.tasks.len(), "gave up on unfinished requests");
            }
        };
        tokio::select! {
            () = wind_down => Exit::Clean,
            _ = signals.next() => Exit::Forced,
        }
    }
}
