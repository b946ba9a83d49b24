//! Logs that never make a review wait. When stderr is not being read, lines are dropped.

use std::io::{self, IsTerminal};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// A line is at most a few kilobytes.
const QUEUED_LINES: usize = 1024;
const FLUSH_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub struct Logging {
    pub dropped_lines: ErrorCounter,
    writer_thread: WorkerGuard,
}

impl Logging {
    /// Without a format, a terminal gets text and anything else JSON.
    pub fn start(level: LevelFilter, format: Option<LogFormat>) -> Self {
        let queue = NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).lossy(true);
        let (writer, writer_thread) = queue.finish(io::stderr());
        let dropped_lines = writer.error_counter();
        // Libraries stay silent at every level: kube logs the bodies that it cannot decode.
        let registry =
            tracing_subscriber::registry().with(Targets::new().with_target("drainable", level));
        let layer = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false);
        if format.map_or(io::stderr().is_terminal(), |format| format == LogFormat::Text) {
            let choice = anstream::AutoStream::choice(&io::stderr());
            registry.with(layer.with_ansi(choice != anstream::ColorChoice::Never)).init();
        } else {
            registry.with(layer.json().flatten_event(true)).init();
        }
        // The standard hook would wait for stderr, and its message may quote an object.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(location = panic.location().map(ToString::to_string), "panicked");
        }));
        Self { dropped_lines, writer_thread }
    }

    /// Writes what is queued, unless that would hold up the exit.
    pub fn flush(self) {
        let (flushing, flushed) = std::sync::mpsc::channel::<()>();
        // When the queue is full the guard prints to stdout, which may be the same stuck pipe.
        let _ = std::thread::Builder::new().spawn(move || drop((self.writer_thread, flushing)));
        let _ = flushed.recv_timeout(FLUSH_TIME);
    }
}
