//! Writes on a thread of its own, so that a terminal which is paused or a pipe which is full never holds
//! up a drain. A failure to write does not end it either.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use indicatif::ProgressBar;
use tokio::sync::oneshot;

use crate::cli::terminal::{self, Meter};
use crate::live::Progress;

pub struct Writer {
    output: Sender<ScreenOutput>,
    /// Closes when all is written.
    written: Receiver<()>,
}

pub enum ScreenOutput {
    Text(Vec<u8>),
    /// In place of the last ones.
    LiveLines(String),
    Progress(Progress),
    Question(String, oneshot::Sender<bool>),
}

impl Writer {
    pub fn start() -> io::Result<Self> {
        let ((output, queue), (unfinished, written)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            write_all(queue);
            drop(unfinished);
        })?;
        Ok(Self { output, written })
    }

    pub fn send(&self, output: ScreenOutput) {
        let _ = self.output.send(output);
    }

    pub fn line(&self, text: impl std::fmt::Display) {
        self.send(ScreenOutput::Text(format!("{text}\n").into_bytes()));
    }

    /// Waits until all is written, for at most `patience`.
    pub fn close(self, patience: Duration) {
        drop(self.output);
        let _ = self.written.recv_timeout(patience);
    }
}

fn write_all(queue: Receiver<ScreenOutput>) {
    let (mut meter, mut live_lines) = (Meter::default(), None::<ProgressBar>);
    for output in queue {
        if !matches!(output, ScreenOutput::Progress(_)) {
            meter = Meter::default();
        }
        match output {
            ScreenOutput::Progress(progress) => meter.show(progress),
            ScreenOutput::LiveLines(lines) if lines.is_empty() => live_lines = None,
            ScreenOutput::LiveLines(lines) => {
                live_lines.get_or_insert_with(|| terminal::progress("{msg}")).set_message(lines);
            }
            ScreenOutput::Text(text) => {
                let write = || drop(terminal::print(|out| out.write_all(&text)));
                live_lines.as_ref().map_or_else(write, |bar| bar.suspend(write));
            }
            ScreenOutput::Question(question, answer) => {
                live_lines = None;
                let _ = write!(io::stderr(), "{question} [y/N] ");
                // A signal can end the wait for the answer, and there is more to write then.
                std::thread::spawn(move || answer.send(terminal::reads_yes()));
            }
        }
    }
}
