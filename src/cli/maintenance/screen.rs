//! Shows a drain or a roll as it goes. JSON has every event. The text has what a person needs.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::flags::EventFormat;
use super::writer::{ScreenOutput, Writer};
use crate::cli::terminal;
use crate::maintenance::{Event, EventKind, Standing, Update, Wait, WaitKey};
use crate::report::drain::{self, EventLine, plan_json};
use crate::report::forecast::{ForecastOrigin, Report, text};
use crate::text::{clip, count, listing, natural_key, plain, spoken};
use k8s_openapi::jiff::Timestamp;

/// How often JSON repeats a wait, and when the text first tells of one.
const REMIND_AFTER: Duration = Duration::from_secs(15);
/// How often the text repeats it.
const REMIND_EVERY: Duration = Duration::from_secs(60);
const MOST_LIVE_LINES: usize = 15;
const LIVE_LINE_CHARS: usize = 160;
const BAR_CHARS: usize = 30;

pub struct Screen {
    format: EventFormat,
    origin: ForecastOrigin,
    is_roll: bool,
    /// Whether waits are redrawn in place, and not written as lines.
    is_live: bool,
    /// By node: how long each wait had lasted when it last got a line.
    told: RefCell<HashMap<String, HashMap<WaitKey, Duration>>>,
    /// The pods that have been evicted since the last line.
    evicted: RefCell<Vec<String>>,
    /// What each node of a roll is doing.
    doings: RefCell<HashMap<String, String>>,
    writer: Writer,
}

impl Screen {
    pub fn open(format: EventFormat, origin: ForecastOrigin, is_roll: bool) -> io::Result<Self> {
        let is_live = format == EventFormat::Text
            && io::stdout().is_terminal()
            && !terminal::progress("").is_hidden();
        let (told, evicted, doings) = Default::default();
        Ok(Self {
            format,
            origin,
            is_roll,
            is_live,
            told,
            evicted,
            doings,
            writer: Writer::start()?,
        })
    }

    /// Waits until all is written, for at most `patience`.
    pub fn close(self, patience: Duration) {
        self.writer.close(patience);
    }

    pub fn ask(&self, question: String) -> oneshot::Receiver<bool> {
        let (sender, answer) = oneshot::channel();
        self.writer.send(ScreenOutput::Question(plain(&question), sender));
        answer
    }

    pub fn show(&self, update: Update) {
        match (update, self.format) {
            (Update::Planning(progress), _) => self.writer.send(ScreenOutput::Progress(progress)),
            (update, EventFormat::Json) => self.show_json(&update),
            (update, EventFormat::Text) => self.show_text(&update),
        }
    }

    fn show_json(&self, update: &Update) {
        let now = SystemTime::now();
        match *update {
            Update::Planned(forecast) => {
                self.writer.line(plan_json(&Report::whole(forecast, &self.origin), now))
            }
            Update::Happened(node, event) => {
                self.writer.line(EventLine::of_event(node, event).json(now))
            }
            Update::Waiting(node, waits) => {
                let due = self.due(node, waits, Duration::ZERO, REMIND_AFTER);
                due.into_iter()
                    .for_each(|wait| self.writer.line(EventLine::of_wait(node, wait).json(now)));
            }
            Update::Rolled(summary) => self.writer.line(drain::summary_json(summary, now)),
            Update::Planning(_) | Update::Rolling(_) => {}
        }
    }

    fn show_text(&self, update: &Update) {
        match *update {
            Update::Planned(forecast) => {
                let mut out = Vec::new();
                // Writing to memory cannot fail.
                let _ = text::write_plan(&mut out, &Report::whole(forecast, &self.origin))
                    .and_then(|()| writeln!(out));
                self.writer.send(ScreenOutput::Text(out));
            }
            Update::Happened(node, event) => self.show_event(node, event),
            Update::Waiting(node, waits) => self.show_waits(node, waits),
            Update::Rolling(ref standing) if self.is_live => self.redraw_roll(standing),
            Update::Rolled(summary) => {
                self.writer.send(ScreenOutput::LiveLines(String::new()));
                self.writer.line(drain::summary_text(summary));
            }
            Update::Planning(_) | Update::Rolling(_) => {}
        }
    }

    fn show_event(&self, node: &str, event: &Event) {
        use EventKind::*;
        let line = EventLine::of_event(node, event).text(self.is_roll);
        match event.kind {
            Replaced => {}
            Evicted | Released | Parked | Cordoned if self.is_roll => {}
            Evicted => self
                .evicted
                .borrow_mut()
                .extend(event.pod.iter().map(|(id, _)| id.qualified_name())),
            Started | Drained | Back | Uncordoned if self.is_roll && self.is_live => {
                self.doings.borrow_mut().insert(node.to_owned(), line);
            }
            kind => {
                self.tell_evictions();
                self.log(&line);
                match kind {
                    Working => self.doings.borrow_mut().insert(node.to_owned(), line),
                    Done | Retired | Stopped => self.doings.borrow_mut().remove(node),
                    _ => None,
                };
            }
        }
    }

    /// A roll takes hours, so its lines have the time of day, in UTC.
    fn log(&self, line: &str) {
        match self.is_roll {
            true => self.writer.line(format_args!("{} {line}", Timestamp::now().strftime("%TZ"))),
            false => self.writer.line(line),
        }
    }

    /// Those of one look share a line.
    fn tell_evictions(&self) {
        let pods = self.evicted.take();
        if !pods.is_empty() {
            self.writer.line(format_args!("{:11} {}", "evicted", plain(&listing(pods))));
        }
    }

    fn show_waits(&self, node: &str, waits: &[Wait]) {
        self.tell_evictions();
        let foremost = waits.iter().max_by_key(|wait| wait.weight());
        let summed_up = foremost.map(|wait| {
            let others = Some(waits.len() - 1).filter(|&others| others > 0);
            let others = others.map(|others| format!(" (and {})", count(others, "other wait")));
            EventLine::of_wait(node, wait).text(self.is_roll) + &others.unwrap_or_default()
        });
        if self.is_live && !self.is_roll {
            self.redraw(
                waits.iter().map(|wait| EventLine::of_wait(node, wait).text(false)).collect(),
                None,
            );
        } else if self.is_live && !node.is_empty() {
            self.doings.borrow_mut().extend(summed_up.map(|line| (node.to_owned(), line)));
        } else {
            // The roll's own waits have no step's line before them.
            let first = match (self.is_roll, node) {
                (true, "") => Duration::from_secs(1),
                (true, _) => REMIND_EVERY,
                _ => REMIND_AFTER,
            };
            let longest =
                waits.iter().max_by_key(|wait| wait.so_far).map_or(&[][..], std::slice::from_ref);
            if let Some(line) =
                summed_up.filter(|_| !self.due(node, longest, first, REMIND_EVERY).is_empty())
            {
                self.log(&line);
            }
        }
    }

    /// The waits that have lasted for `first`, or for `every` since their last line.
    fn due<'w>(
        &self,
        node: &str,
        waits: &'w [Wait],
        first: Duration,
        every: Duration,
    ) -> Vec<&'w Wait> {
        let earlier = self.told.borrow_mut().remove(node).unwrap_or_default();
        let (mut due, mut told) = (Vec::new(), HashMap::default());
        for wait in waits {
            let last = earlier.get(&wait.key()).copied().filter(|&last| last <= wait.so_far);
            let is_due = wait.so_far >= last.map_or(first, |last| last + every);
            due.extend(is_due.then_some(wait));
            told.extend(
                if is_due { Some(wait.so_far) } else { last }.map(|time| (wait.key(), time)),
            );
        }
        self.told.borrow_mut().extend((!told.is_empty()).then(|| (node.to_owned(), told)));
        due
    }

    fn redraw_roll(&self, &Standing { done, total, time_left }: &Standing) {
        let doings = self.doings.borrow();
        let mut nodes = Vec::from_iter(doings.keys());
        nodes.sort_by_key(|node| natural_key(node));
        let bar = (done * BAR_CHARS).checked_div(total).map(|filled| {
            let (bar, left) = ("#".repeat(filled), spoken(time_left.as_secs()));
            let left =
                if time_left.is_zero() { String::new() } else { format!(", about {left} left") };
            format!("[{bar:BAR_CHARS$}] {done} of {}{left}", count(total, "node"))
        });
        if bar.is_some() || !nodes.is_empty() {
            self.redraw(nodes.into_iter().map(|node| doings[node].clone()).collect(), bar);
        }
    }

    fn redraw(&self, lines: Vec<String>, last: Option<String>) {
        let hidden = Some(lines.len().saturating_sub(MOST_LIVE_LINES)).filter(|&hidden| hidden > 0);
        let shown = lines.iter().take(MOST_LIVE_LINES).map(|line| clip(line, LIVE_LINE_CHARS));
        let shown = shown.chain(hidden.map(|hidden| format!("and {hidden} more"))).chain(last);
        self.writer.send(ScreenOutput::LiveLines(Vec::from_iter(shown).join("\n")));
    }
}
