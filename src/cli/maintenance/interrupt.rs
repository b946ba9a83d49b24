//! The first signals stop the work in good order, and the next ends the process.

use std::io;
use std::process::Command;

use futures_util::future::OptionFuture;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::cli::Status;
use crate::server::Signals;

/// Each signal cancels the next token. A terminal that closes counts as a first signal, except under `nohup`.
pub fn listen(tokens: Vec<CancellationToken>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut signals, mut hangups) = {
        let _entered = runtime.enter();
        let hangups = (!ignores_hangups()).then(|| signal(SignalKind::hangup()));
        (Signals::listen()?, hangups.transpose()?)
    };
    let listen = async move {
        for token in tokens {
            let mut hangups = hangups.take();
            tokio::select! {
                _ = signals.next() => {}
                Some(_) = OptionFuture::from(hangups.as_mut().map(Signal::recv)) => {}
            }
            token.cancel();
        }
        signals.next().await;
        std::process::exit(Status::Failed as i32)
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(listen))?;
    Ok(())
}

/// Safe Rust cannot ask for a signal's disposition. A child inherits it, and can try it out.
fn ignores_hangups() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).status().is_ok_and(|it| it.success())
}
