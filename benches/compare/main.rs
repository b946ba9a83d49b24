//! The benchmark behind `benches/run`. Servers get core 0 and the load generator core 1.

mod batch;
mod cached;
mod evictions;
mod floor;
mod inputs;
mod load;
mod monitor;
mod overlays;
mod reviews;
mod shapes;
mod stand_in;
// The tests' harness, of which this uses a part.
#[allow(dead_code, unused_imports, clippy::unwrap_used, clippy::expect_used)]
#[path = "../../tests/integration/support/mod.rs"]
mod support;

use anyhow::{Result, ensure};

// The product's, so that the floor has it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = (&'static str, fn() -> Result<()>);

const PARTS: [Part; 10] = [
    ("reviews", reviews::beside_opa),
    ("soak", reviews::soak),
    ("check", batch::check),
    ("overlays", overlays::beside_rendering),
    ("forecast", batch::forecast),
    ("shapes", shapes::growth),
    ("monitor", monitor::sizes),
    ("latency", cached::added_latency),
    ("evictions", evictions::latency_and_memory),
    // Last, because it confines this process to one core.
    ("cache", cached::rate_and_memory),
];

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [role, address] = &args[..]
        && role == "floor"
    {
        return floor::serve(address.parse()?);
    }
    ensure!(std::thread::available_parallelism()?.get() >= 2, "the benchmark needs two cores");
    ensure!(
        args.iter().all(|arg| PARTS.iter().any(|(name, _)| name == arg)),
        "no such part in {args:?}"
    );
    for (name, run) in PARTS {
        if args.is_empty() || args.iter().any(|arg| arg == name) {
            println!("\n### {name}\n");
            run()?;
        }
    }
    Ok(())
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

fn table_head(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}
