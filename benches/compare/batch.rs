//! How `check` and `forecast` scale.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::support::process::run;
use crate::{inputs, median, megabytes, table_head};

const ROUNDS: usize = 3;
const DRAINABLE: &str = env!("CARGO_BIN_EXE_drainable");

struct Job<'a> {
    name: &'a str,
    program: &'a str,
    /// The last argument is the input file.
    args: &'a [&'a str],
    /// The timing counts only if the output contains this text.
    expected: &'a str,
}

pub fn check() -> Result<()> {
    let directory = TempDir::new()?;
    for (file, objects, apps_per_namespace) in [
        ("small", 10_000, 25),
        ("large", 100_000, 25),
        ("small-one", 10_000, usize::MAX),
        ("large-one", 100_000, usize::MAX),
    ] {
        inputs::write_manifests(&directory.path().join(file), objects, apps_per_namespace)?;
    }
    let (small, large) = ("\n25 warnings in 2500 workloads", "\n250 warnings in 25000 workloads");
    let job = |name, args, expected| Job { name, program: DRAINABLE, args, expected };
    let jobs = [
        job("10,000 objects", &["check", "small"], small),
        job("100,000 objects", &["check", "large"], large),
        job("10,000 in one namespace", &["check", "small-one"], small),
        job("100,000 in one namespace", &["check", "large-one"], large),
    ];
    measure(directory.path(), &jobs)
}

pub fn forecast() -> Result<()> {
    let directory = TempDir::new()?;
    inputs::write_snapshot(&directory.path().join("small"), 500)?;
    inputs::write_snapshot(&directory.path().join("large"), 5000)?;
    let job = |name, args, expected| Job { name, program: DRAINABLE, args, expected };
    let load = "import json, sys; print(len(json.load(open(sys.argv[1]))['items']))";
    let jobs = [
        job(
            "500 nodes, 15,000 pods",
            &["forecast", "--snapshot", "small"],
            "No: 10 of 500 nodes would not drain.",
        ),
        job(
            "5,000 nodes, 150,000 pods",
            &["forecast", "--snapshot", "large"],
            "No: 10 of 5000 nodes would not drain.",
        ),
        Job {
            name: "Python's `json.load` of that",
            program: "python3",
            args: &["-c", load, "large"],
            expected: "200000",
        },
    ];
    measure(directory.path(), &jobs)
}

fn measure(directory: &Path, jobs: &[Job]) -> Result<()> {
    let mut samples = vec![Vec::new(); jobs.len()];
    for _ in 0..ROUNDS {
        for (job, runs) in jobs.iter().zip(&mut samples) {
            let started = Instant::now();
            let mut command = Command::new("/usr/bin/time");
            let outcome = run(
                command.args(["-f", "%M", job.program]).args(job.args).current_dir(directory),
                "",
            );
            ensure!(
                outcome.stdout.contains(job.expected),
                "{}: {:?}",
                job.name,
                outcome.stdout.lines().next()
            );
            let kilobytes: u64 = outcome.stderr.lines().last().unwrap_or_default().parse()?;
            runs.push((started.elapsed().as_secs_f64(), megabytes(kilobytes * 1024)));
        }
    }
    table_head(&["Work", "File (MB)", "Seconds", "Peak memory (MB)"]);
    for (job, runs) in jobs.iter().zip(samples) {
        let size = megabytes(directory.join(job.args[job.args.len() - 1]).metadata()?.len());
        let (seconds, memory) =
            (median(runs.iter().map(|s| s.0)), median(runs.iter().map(|s| s.1)));
        println!("| {} | {size:.0} | {seconds:.2} | {memory:.0} |", job.name);
    }
    Ok(())
}
