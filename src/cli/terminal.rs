//! Results go to stdout; messages and progress go to stderr.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anstream::AutoStream;
use anstyle::AnsiColor;
use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::live::Progress;
use crate::text::plain;

/// Styles are stripped unless stdout is a terminal. A reader that leaves early is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let buffered: Box<dyn Write> = Box::new(BufWriter::with_capacity(1 << 16, io::stdout()));
    let mut out = AutoStream::new(buffered, AutoStream::choice(&io::stdout()));
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the result"),
    }
}

pub fn error(message: impl Display) {
    say("error", AnsiColor::Red, message);
}

/// In a command that keeps a log, it goes there.
pub fn warning(message: impl Display) {
    if tracing::dispatcher::has_been_set() {
        return tracing::warn!("{}", plain(&message.to_string()));
    }
    say("warning", AnsiColor::Yellow, message);
}

fn say(label: &str, color: AnsiColor, message: impl Display) {
    let style = color.on_default().bold();
    let _ =
        writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", plain(&message.to_string()));
}

/// Reads a line. Anything but "y" or "yes" is a no.
pub fn reads_yes() -> bool {
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Shows how far a listing or a rehearsal has got, until it is dropped.
#[derive(Default)]
pub struct Meter(RefCell<Option<ProgressBar>>);

impl Meter {
    pub fn show(&self, update: Progress) {
        let mut bar = self.0.borrow_mut();
        match update {
            Progress::Listing(kind) => {
                bar.take_if(|bar| bar.length().is_some());
                bar.get_or_insert_with(|| {
                    progress("{spinner} listing {msg} ({human_pos} objects so far)")
                })
                .set_message(kind.resource());
            }
            Progress::Rehearsing { templates } => {
                *bar = None;
                bar.insert(progress(
                    "{spinner} rehearsing {wide_bar} {human_pos}/{human_len} templates",
                ))
                .set_length(templates as u64);
            }
            Progress::Advanced => bar.iter().for_each(|bar| bar.inc(1)),
            Progress::Warning(text) => match &*bar {
                Some(bar) => bar.suspend(|| warning(text)),
                None => warning(text),
            },
        }
    }
}

/// Shown only on a terminal, and cleared when dropped.
pub fn progress(template: &str) -> ProgressBar {
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(150));
    }
    bar
}
