//! Ctrl-C ends the process at once, unless there may be pods to give back.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::Status;
use crate::server::Signals;

#[derive(Clone, Default)]
pub struct Interrupt {
    pub token: CancellationToken,
    is_deferred: Arc<AtomicBool>,
}

impl Interrupt {
    /// A second signal always ends the process. A terminal that closes counts as one.
    pub fn listen() -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut signals, mut hangups) = {
            let _entered = runtime.enter();
            (Signals::listen()?, signal(SignalKind::hangup())?)
        };
        let interrupt = Self::default();
        let Self { token, is_deferred } = interrupt.clone();
        let listen = async move {
            tokio::select! {
                _ = signals.next() => {}
                _ = hangups.recv() => {}
            }
            token.cancel();
            if is_deferred.load(Ordering::SeqCst) {
                signals.next().await;
            }
            std::process::exit(Status::Failed as i32)
        };
        std::thread::Builder::new().spawn(move || runtime.block_on(listen))?;
        Ok(interrupt)
    }

    /// During `work`, the first signal only cancels the token.
    pub fn defer<T>(&self, work: impl FnOnce() -> T) -> T {
        self.is_deferred.store(true, Ordering::SeqCst);
        let outcome = work();
        self.is_deferred.store(false, Ordering::SeqCst);
        outcome
    }
}
