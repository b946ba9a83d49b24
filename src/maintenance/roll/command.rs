//! Runs the user's command or gate.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::future::{FusedFuture, FutureExt};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// A longer line is split.
const LINE_BYTES: u64 = 4096;
const MOST_LINES: usize = 10_000;
/// Something that it has started, such as ssh's shared connection, may keep its output open.
const TIME_FOR_LAST_LINES: Duration = Duration::from_millis(250);
const TIME_TO_END: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq)]
pub enum CommandExit {
    Passed,
    Failed(String),
    /// It may only have lost its connection, as ssh does to a node that reboots.
    Cut(String),
    /// It was ended at its time limit, or by the user.
    Ended,
}

/// `words` is not empty. `on_line` gets each line of its output and its errors.
pub async fn run(
    words: &[String],
    limit: Duration,
    abort: &CancellationToken,
    on_line: impl FnMut(String),
) -> CommandExit {
    let cannot = |error| CommandExit::Failed(format!("could not be run: {error}"));
    let (mut child, output) = match start(words) {
        Ok(started) => started,
        Err(error) => return cannot(error),
    };
    let mut relay = std::pin::pin!(relay(output, on_line).fuse());
    let mut out_of_time = std::pin::pin!(abort.run_until_cancelled(sleep(limit)));
    let exit = loop {
        tokio::select! {
            status = child.wait() => break status.map_or_else(cannot, CommandExit::from),
            _ = &mut out_of_time => break end(&mut child).await,
            () = &mut relay => {}
        }
    };
    if !relay.is_terminated() {
        let _ = timeout(TIME_FOR_LAST_LINES, relay).await;
    }
    exit
}

/// It has a process group of its own, so that a first Ctrl-C does not reach it.
fn start(words: &[String]) -> io::Result<(Child, Receiver)> {
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).process_group(0);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    Ok((command.spawn()?, Receiver::from_owned_fd(reader.into())?))
}

async fn relay(output: Receiver, mut on_line: impl FnMut(String)) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    for number in 0.. {
        line.clear();
        if !matches!((&mut output).take(LINE_BYTES).read_until(b'\n', &mut line).await, Ok(1..)) {
            return;
        } else if number < MOST_LINES {
            on_line(String::from_utf8_lossy(&line).trim_end().to_owned());
        } else if number == MOST_LINES {
            on_line("(further output is not shown)".to_owned());
        }
    }
}

/// Ends all that it has started too.
async fn end(child: &mut Child) -> CommandExit {
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process_group(group, Signal::TERM);
        if timeout(TIME_TO_END, child.wait()).await.is_err() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
    CommandExit::Ended
}

/// ssh exits with 255, and a shell with 128 and more for a program that a signal has ended.
impl From<ExitStatus> for CommandExit {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(0) => Self::Passed,
            Some(code @ ..=128) => Self::Failed(format!("exited with {code}")),
            Some(code) => Self::Cut(format!("exited with {code}")),
            None => Self::Cut(format!("got signal {}", status.signal().unwrap_or_default())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(script: &str, limit: Duration) -> (CommandExit, Vec<String>) {
        let (words, mut lines) = (["sh", "-c", script].map(String::from), Vec::new());
        (run(&words, limit, &CancellationToken::new(), |line| lines.push(line)).await, lines)
    }

    #[tokio::test]
    async fn it_tells_how_a_command_ended_and_what_it_wrote() {
        let long = Duration::from_secs(60);
        let (exit, lines) = shell(r"echo out; printf 'b\377d\r\nend' >&2; exit 3", long).await;
        assert_eq!(
            (exit, lines.join("|")),
            (CommandExit::Failed("exited with 3".into()), "out|b\u{fffd}d|end".into())
        );
        assert!(matches!(shell("exit 255", long).await.0, CommandExit::Cut(_)));
        assert_eq!(shell("sleep 2 &", long).await.0, CommandExit::Passed);
        assert_eq!(shell("seq 20000", long).await.1.len(), MOST_LINES + 1);
        assert_eq!(shell("sleep 60", Duration::from_millis(10)).await.0, CommandExit::Ended);
    }
}
