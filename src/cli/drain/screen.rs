//! Shows a drain as it goes.
//!
//! Another thread does the writing, so that a terminal which is paused or a pipe which is full never
//! holds up the drain. A failure to write does not end it either.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use indicatif::ProgressBar;
use tokio::sync::oneshot;

use super::DrainFormat;
use crate::cli::terminal::{self, Meter};
use crate::live::Progress;
use crate::maintenance::{Update, Wait, WaitKey};
use crate::report::Kubectl;
use crate::report::drain::{Line, plan_json};
use crate::report::forecast::{Report, text};
use crate::text::{clip, count, plain};

/// How often a wait that goes on gets another line.
const REMIND_EVERY: Duration = Duration::from_secs(15);
const MOST_LIVE_LINES: usize = 15;
const LIVE_LINE_CHARS: usize = 160;

pub struct Screen {
    format: DrainFormat,
    kubectl_flags: Vec<String>,
    /// Whether waits are redrawn in place, and not written as lines.
    is_live: bool,
    /// How long each wait had lasted when it last got a line.
    told: RefCell<HashMap<WaitKey, Duration>>,
    output: Sender<Output>,
    /// Closes when all is written.
    written: Receiver<()>,
}

enum Output {
    Text(Vec<u8>),
    /// In place of the last ones.
    LiveLines(String),
    Progress(Progress),
    Question(String, oneshot::Sender<bool>),
}

impl Screen {
    pub fn open(format: DrainFormat, kubectl: Kubectl) -> io::Result<Self> {
        let is_live = format == DrainFormat::Text
            && io::stdout().is_terminal()
            && !terminal::progress("").is_hidden();
        let ((output, queue), (unfinished, written)) = (mpsc::channel(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            write_all(queue);
            drop(unfinished);
        })?;
        Ok(Self {
            format,
            kubectl_flags: kubectl.flags,
            is_live,
            told: RefCell::default(),
            output,
            written,
        })
    }

    /// Waits until all is written, for at most `patience`.
    pub fn close(self, patience: Duration) {
        drop(self.output);
        let _ = self.written.recv_timeout(patience);
    }

    pub fn ask(&self, question: String) -> oneshot::Receiver<bool> {
        let (sender, answer) = oneshot::channel();
        self.send(Output::Question(plain(&question), sender));
        answer
    }

    pub fn show(&self, update: Update) {
        match update {
            Update::Planning(progress) => self.send(Output::Progress(progress)),
            Update::Planned(forecast) => {
                let kubectl = Kubectl { flags: self.kubectl_flags.clone() };
                self.show_plan(&Report::whole(forecast, kubectl));
            }
            Update::Happened(node, event) => self.write(&Line::of_event(node, event)),
            Update::Waiting(node, waits) if self.is_live => self.redraw(node, waits),
            Update::Waiting(node, waits) => self.remind(node, waits),
        }
    }

    fn send(&self, output: Output) {
        let _ = self.output.send(output);
    }

    fn show_plan(&self, report: &Report) {
        let mut out = Vec::new();
        // Writing to memory cannot fail.
        let _ = match self.format {
            DrainFormat::Text => text::write(&mut out, report).and_then(|()| writeln!(out)),
            DrainFormat::Json => writeln!(out, "{}", plan_json(report, SystemTime::now())),
        };
        self.send(Output::Text(out));
    }

    fn write(&self, line: &Line) {
        let text = match self.format {
            DrainFormat::Text => line.text(),
            DrainFormat::Json => line.json(SystemTime::now()),
        };
        self.send(Output::Text(format!("{text}\n").into_bytes()));
    }

    fn remind(&self, node: &str, waits: &[Wait]) {
        let earlier = self.told.take();
        for wait in waits {
            let recent =
                earlier.get(&wait.key()).filter(|&&told| wait.so_far < told + REMIND_EVERY);
            if recent.is_none() {
                self.write(&Line::of_wait(node, wait));
            }
            self.told.borrow_mut().insert(wait.key(), recent.copied().unwrap_or(wait.so_far));
        }
    }

    fn redraw(&self, node: &str, waits: &[Wait]) {
        let shown = waits.iter().take(MOST_LIVE_LINES);
        let mut lines: Vec<_> =
            shown.map(|wait| clip(&Line::of_wait(node, wait).text(), LIVE_LINE_CHARS)).collect();
        let hidden = waits.len() - lines.len();
        lines.extend((hidden > 0).then(|| format!("and {}", count(hidden, "more wait"))));
        self.send(Output::LiveLines(lines.join("\n")));
    }
}

fn write_all(queue: Receiver<Output>) {
    let (mut meter, mut live_lines) = (Meter::default(), None::<ProgressBar>);
    for output in queue {
        if !matches!(output, Output::Progress(_)) {
            meter = Meter::default();
        }
        match output {
            Output::Progress(progress) => meter.show(progress),
            Output::LiveLines(lines) if lines.is_empty() => live_lines = None,
            Output::LiveLines(lines) => {
                live_lines.get_or_insert_with(|| terminal::progress("{msg}")).set_message(lines);
            }
            Output::Text(text) => {
                let write = || drop(terminal::print(|out| out.write_all(&text)));
                live_lines.as_ref().map_or_else(write, |bar| bar.suspend(write));
            }
            Output::Question(question, answer) => {
                let _ = write!(io::stderr(), "{question} [y/N] ");
                // A signal can end the wait for the answer, and there is more to write then.
                std::thread::spawn(move || answer.send(terminal::reads_yes()));
            }
        }
    }
}
