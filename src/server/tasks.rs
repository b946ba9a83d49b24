//! Background tasks, which are started again if they panic.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tokio_util::task::AbortOnDropHandle;

use super::App;

/// Keeps a task that panics at once from spinning.
const RESTART_DELAY: Duration = Duration::from_secs(1);

impl App {
    /// `start` makes the task anew for each run.
    pub(super) fn supervise<Task: Future<Output = ()> + Send + 'static>(
        &self,
        name: &'static str,
        start: impl FnMut() -> Task + Send + 'static,
    ) {
        tokio::spawn(self.supervised(name, start));
    }

    /// The same, for a caller that spawns it and may end it.
    pub(super) fn supervised<Task: Future<Output = ()> + Send + 'static, Start: FnMut() -> Task>(
        &self,
        name: &'static str,
        start: Start,
    ) -> impl Future<Output = ()> + use<Task, Start> {
        restart_on_panic(name, self.metrics.task_restarts(name), start)
    }
}

async fn restart_on_panic<Task: Future<Output = ()> + Send + 'static>(
    name: &'static str,
    restarts: Counter,
    mut start: impl FnMut() -> Task,
) {
    while AbortOnDropHandle::new(tokio::spawn(start())).await.is_err_and(|error| error.is_panic()) {
        restarts.inc();
        tracing::error!(task = name, "a background task panicked; starting it again");
        tokio::time::sleep(RESTART_DELAY).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_is_started_again_until_it_ends_by_itself() {
        let (restarts, mut runs) = (Counter::default(), 0);
        let start = || {
            runs += 1;
            async move { assert!(runs >= 3, "a deliberate panic") }
        };
        restart_on_panic("test", restarts.clone(), start).await;
        assert_eq!((runs, restarts.get()), (3, 2));
    }
}
