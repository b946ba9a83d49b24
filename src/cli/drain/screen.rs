//! Shows a drain as it goes. A failure to write never ends the drain.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use indicatif::ProgressBar;

use super::DrainFormat;
use crate::cli::terminal;
use crate::maintenance::{Event, Update, Wait, WaitKey};
use crate::report::drain::{Line, plan_json};
use crate::report::forecast::{Report, text};
use crate::text::{clip, count};

/// How often a wait that goes on gets another line.
const REMIND_EVERY: Duration = Duration::from_secs(15);
const MOST_LIVE_LINES: usize = 15;
const LIVE_LINE_CHARS: usize = 160;

pub struct Screen {
    format: DrainFormat,
    /// Whether waits are redrawn in place, and not written as lines.
    is_live: bool,
    live_lines: RefCell<Option<ProgressBar>>,
    /// How long each wait had lasted when it last got a line.
    told: RefCell<HashMap<WaitKey, Duration>>,
}

impl Screen {
    pub fn new(format: DrainFormat) -> Self {
        let is_live = format == DrainFormat::Text
            && io::stdout().is_terminal()
            && !terminal::progress("").is_hidden();
        Self { format, is_live, live_lines: RefCell::default(), told: RefCell::default() }
    }

    pub fn show_plan(&self, report: &Report) -> anyhow::Result<()> {
        terminal::print(|out| match self.format {
            DrainFormat::Text => text::write(out, report).and_then(|()| writeln!(out)),
            DrainFormat::Json => writeln!(out, "{}", plan_json(report, SystemTime::now())),
        })
    }

    pub fn show(&self, node: &str, update: Update) {
        match update {
            Update::Happened(event) => self.tell(node, &event),
            Update::Waiting(waits) if self.is_live => self.redraw(node, waits),
            Update::Waiting(waits) => self.remind(node, waits),
        }
    }

    pub fn tell(&self, node: &str, event: &Event) {
        self.write(&Line::of_event(node, event));
    }

    fn write(&self, line: &Line) {
        let text = match self.format {
            DrainFormat::Text => line.text(),
            DrainFormat::Json => line.json(SystemTime::now()),
        };
        let write = || drop(writeln!(io::stdout(), "{text}"));
        match &*self.live_lines.borrow() {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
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
        let mut bar = self.live_lines.borrow_mut();
        if waits.is_empty() {
            *bar = None;
            return;
        }
        let shown = waits.iter().take(MOST_LIVE_LINES);
        let mut lines: Vec<_> =
            shown.map(|wait| clip(&Line::of_wait(node, wait).text(), LIVE_LINE_CHARS)).collect();
        let hidden = waits.len() - lines.len();
        lines.extend((hidden > 0).then(|| format!("and {}", count(hidden, "more wait"))));
        bar.get_or_insert_with(|| terminal::progress("{msg}")).set_message(lines.join("\n"));
    }
}
