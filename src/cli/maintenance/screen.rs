//! Shows a drain or a roll as it goes.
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

use super::flags::EventFormat;
use crate::cli::terminal::{self, Meter};
use crate::live::Progress;
use crate::maintenance::{Event, EventKind, Standing, Update, Wait, WaitKey};
use crate::report::Kubectl;
use crate::report::drain::{self, Line, plan_json};
use crate::report::forecast::{Report, text};
use crate::text::{clip, count, natural_key, plain, spoken};

/// How often a wait that goes on gets another line.
const REMIND_EVERY: Duration = Duration::from_secs(15);
/// In a roll's text, where each step has its line already.
const ROLL_REMINDS_EVERY: Duration = Duration::from_secs(60);
const BAR_CHARS: usize = 30;
const MOST_LIVE_LINES: usize = 15;
const LIVE_LINE_CHARS: usize = 160;

pub struct Screen {
    format: EventFormat,
    kubectl_flags: Vec<String>,
    /// Whether waits are redrawn in place, and not written as lines.
    is_live: bool,
    /// Whether the text leaves out what happens to single pods.
    is_terse: bool,
    /// By node: how long each wait had lasted when it last got a line.
    told: RefCell<HashMap<String, HashMap<WaitKey, Duration>>>,
    /// What each node of a roll is doing.
    doings: RefCell<HashMap<String, String>>,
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
    pub fn open(format: EventFormat, kubectl: Kubectl, is_roll: bool) -> io::Result<Self> {
        let is_live = format == EventFormat::Text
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
            is_terse: is_roll && format == EventFormat::Text,
            told: RefCell::default(),
            doings: RefCell::default(),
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
            Update::Happened(node, event) => self.show_event(node, event),
            Update::Waiting(node, waits) if self.is_live && self.is_terse => {
                self.note_waits(node, waits)
            }
            Update::Waiting(node, waits) if self.is_live => self.redraw(node, waits),
            Update::Waiting(node, waits) => self.remind(node, waits),
            Update::Rolling(standing) if self.is_live => self.redraw_roll(&standing),
            Update::Rolling(_) => {}
            Update::Rolled(summary) => {
                self.send(Output::LiveLines(String::new()));
                let text = match self.format {
                    EventFormat::Text => drain::summary_text(summary),
                    EventFormat::Json => drain::summary_json(summary, SystemTime::now()),
                };
                self.send(Output::Text(format!("{text}\n").into_bytes()));
            }
        }
    }

    fn show_event(&self, node: &str, event: &Event) {
        use EventKind::*;
        let line = Line::of_event(node, event);
        match event.kind {
            Evicted | Released | Replaced | Stranded | Cordoned if self.is_terse => return,
            Started | Drained | Working | Back | Uncordoned => {
                self.doings.borrow_mut().insert(node.to_owned(), line.text(true));
            }
            Done | Retired | Stopped | Undone => drop(self.doings.borrow_mut().remove(node)),
            _ => {}
        }
        let is_only_live = self.is_live
            && self.is_terse
            && matches!(event.kind, Started | Drained | Back | Uncordoned);
        if !is_only_live {
            self.write(&line);
        }
    }

    fn send(&self, output: Output) {
        let _ = self.output.send(output);
    }

    fn show_plan(&self, report: &Report) {
        let mut out = Vec::new();
        // Writing to memory cannot fail.
        let _ = match self.format {
            EventFormat::Text => text::write(&mut out, report).and_then(|()| writeln!(out)),
            EventFormat::Json => writeln!(out, "{}", plan_json(report, SystemTime::now())),
        };
        self.send(Output::Text(out));
    }

    fn write(&self, line: &Line) {
        let text = match self.format {
            EventFormat::Text => line.text(self.is_terse),
            EventFormat::Json => line.json(SystemTime::now()),
        };
        self.send(Output::Text(format!("{text}\n").into_bytes()));
    }

    fn remind(&self, node: &str, waits: &[Wait]) {
        let earlier = self.told.borrow_mut().remove(node).unwrap_or_default();
        let mut told = HashMap::default();
        for wait in waits {
            let (every, unsaid) = match self.is_terse && !node.is_empty() {
                true => (ROLL_REMINDS_EVERY, Some(Duration::ZERO)),
                false => (REMIND_EVERY, None),
            };
            let recent =
                earlier.get(&wait.key()).copied().or(unsaid).filter(|&it| wait.so_far < it + every);
            if recent.is_none() {
                self.write(&Line::of_wait(node, wait));
            }
            told.insert(wait.key(), recent.unwrap_or(wait.so_far));
        }
        self.told.borrow_mut().extend((!told.is_empty()).then(|| (node.to_owned(), told)));
    }

    /// A node's line shows its longest wait. The roll's own waits get a line for as long as they last.
    fn note_waits(&self, node: &str, waits: &[Wait]) {
        let Some(wait) = waits.iter().max_by_key(|wait| wait.so_far).filter(|_| !node.is_empty())
        else {
            return self.remind(node, waits);
        };
        self.doings.borrow_mut().insert(node.to_owned(), Line::of_wait(node, wait).text(true));
    }

    fn redraw_roll(&self, &Standing { done, total, time_left }: &Standing) {
        let doings = self.doings.borrow();
        let mut nodes = Vec::from_iter(doings.keys());
        nodes.sort_by_key(|node| natural_key(node));
        let shown =
            nodes.iter().take(MOST_LIVE_LINES).map(|&node| clip(&doings[node], LIVE_LINE_CHARS));
        let bar = (done * BAR_CHARS).checked_div(total).map(|filled| {
            let (bar, left) = ("#".repeat(filled), spoken(time_left.as_secs()));
            format!("[{bar:BAR_CHARS$}] {done} of {}, about {left} left", count(total, "node"))
        });
        self.send(Output::LiveLines(Vec::from_iter(shown.chain(bar)).join("\n")));
    }

    fn redraw(&self, node: &str, waits: &[Wait]) {
        let shown = waits.iter().take(MOST_LIVE_LINES);
        let mut lines: Vec<_> = shown
            .map(|wait| clip(&Line::of_wait(node, wait).text(false), LIVE_LINE_CHARS))
            .collect();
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
