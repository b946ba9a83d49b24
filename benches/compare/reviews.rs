//! Pod reviews beside OPA and the floor, and a soak.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::inputs::POD_REVIEW;
use crate::load::{Target, interleaved, on_server_core, sample, start_drainable};
use crate::support::process::Daemon;
use crate::support::{http, project_file, wait_until};
use crate::{megabytes, table_head};

fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

pub fn beside_opa() -> Result<()> {
    let directory = TempDir::new()?;
    let home = directory.path();
    let server = start_drainable(home, &[]);
    let (opa_address, floor_address) = (free_address()?, free_address()?);
    let flags = "run --server --skip-version-check --log-level error --tls-cert-file certs/tls.crt --tls-private-key-file certs/tls.key";
    let mut opa = on_server_core("opa", home);
    opa.args(flags.split(' '))
        .arg(format!("--addr={opa_address}"))
        .arg(project_file("benches/peer.rego"));
    let opa = Daemon::start(&mut opa, &home.join("opa.log"));
    let mut floor = on_server_core(std::env::current_exe()?, home);
    let floor =
        Daemon::start(floor.args(["floor", &floor_address.to_string()]), &home.join("floor.log"));
    let targets = [
        Target { name: "drainable `/validate`", address: server.address, route: "/validate" },
        Target { name: "drainable `/mutate`", address: server.address, route: "/mutate" },
        Target { name: "OPA", address: opa_address, route: "/" },
        Target { name: "the floor", address: floor_address, route: "/" },
    ];

    let answer = |target: &Target, body: &str| {
        wait_until(target.name, || http::connect(target.address).is_ok());
        anyhow::Ok(
            http::tls(target.address, &server.ca, None)?.post(target.route, body)?.response(),
        )
    };
    let violating =
        POD_REVIEW.replace("node-role.kubernetes.io/master", "node.kubernetes.io/unschedulable");
    for target in &targets {
        ensure!(answer(target, POD_REVIEW)?["allowed"] == true, "{} refused the pod", target.name);
    }
    for target in [&targets[0], &targets[2]] {
        ensure!(
            answer(target, &violating)?["allowed"] == false,
            "{} missed the violation",
            target.name
        );
    }
    let lacking = POD_REVIEW.replace("node.kubernetes.io/not-ready", "example.com/other");
    ensure!(answer(&targets[1], &lacking)?["patch"].is_string(), "/mutate added nothing");

    let results = interleaved(home, &targets, POD_REVIEW)?;
    table_head(&["Server", "Requests/s", "× OPA", "× floor", "p99 (ms)", "Resident (MB)"]);
    let processes = [&server.process, &server.process, &opa, &floor];
    for ((target, (rate, p99)), process) in targets.iter().zip(&results).zip(processes) {
        let (of_opa, of_floor, memory) =
            (rate / results[2].0, rate / results[3].0, megabytes(process.memory("VmRSS")));
        println!(
            "| {} | {rate:.0} | {of_opa:.1} | {of_floor:.2} | {p99:.2} | {memory:.1} |",
            target.name
        );
    }
    Ok(())
}

pub fn soak() -> Result<()> {
    const REVIEWS: u64 = 1_000_000;
    const MOST_SLICES: usize = 30;
    let directory = TempDir::new()?;
    let server = start_drainable(directory.path(), &[]);
    let (mut reviews, mut errors, mut resident) = (0, 0, Vec::new());
    for route in ["/validate", "/mutate"].into_iter().cycle().take(MOST_SLICES) {
        let target = Target { name: "drainable", address: server.address, route };
        let slice = sample(directory.path(), &target, POD_REVIEW, 100)?;
        (reviews, errors) = (reviews + slice.requests, errors + slice.errors);
        resident.push(megabytes(server.process.memory("VmRSS")));
        if reviews >= REVIEWS {
            break;
        }
    }
    table_head(&["Reviews", "Errors", "Resident at first (MB)", "Halfway", "At the end"]);
    let [first, middle, last] = [0, resident.len() / 2, resident.len() - 1].map(|at| resident[at]);
    println!("| {reviews} | {errors} | {first:.1} | {middle:.1} | {last:.1} |");
    Ok(())
}
