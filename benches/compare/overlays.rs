//! `check` on a repository of overlays, beside rendering them one after another.

use std::fs;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::support::process::{drainable, run};
use crate::{inputs, median, table_head};

const OVERLAYS: usize = 200;
const APPS: usize = 5;
const ROUNDS: usize = 3;

pub fn beside_rendering() -> Result<()> {
    let repository = TempDir::new()?;
    let write = |directory: &str, name: &str, text: String| {
        fs::create_dir_all(repository.path().join(directory))?;
        fs::write(repository.path().join(directory).join(name), text)
    };
    for index in 0..APPS {
        let app = inputs::app("base", index)?;
        let [deployment, budget] =
            [app.deployment, app.budget].map(|object| serde_saphyr::to_string(&object));
        write("base", &format!("app-{index}.yaml"), format!("{}---\n{}", deployment?, budget?))?;
    }
    let files: Vec<_> = (0..APPS).map(|index| format!("app-{index}.yaml")).collect();
    write("base", "kustomization.yaml", json!({"resources": files}).to_string())?;
    let overlays: Vec<_> = (0..OVERLAYS).map(|index| format!("overlays/{index}")).collect();
    for (index, overlay) in overlays.iter().enumerate() {
        let replicas = json!([{"name": "app-0", "count": 2 + index % 4}]);
        let kustomization = json!({"namespace": format!("team-{index}"), "resources": ["../../base"], "replicas": replicas});
        write(overlay, "kustomization.yaml", kustomization.to_string())?;
    }

    let (mut rendering, mut checking) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        for overlay in &overlays {
            run(Command::new("kustomize").args(["build", overlay]).current_dir(&repository), "")
                .succeeds();
        }
        rendering.push(started.elapsed().as_secs_f64());
        let started = Instant::now();
        let outcome = run(drainable(["check", "."]).current_dir(&repository), "");
        checking.push(started.elapsed().as_secs_f64());
        ensure!(
            outcome.stdout.contains("\n1 warning in 1000 workloads and 1000 budgets of 200 sets"),
            "{outcome:?}"
        );
    }
    table_head(&["Work", "Seconds"]);
    println!("| `kustomize build` of each overlay in turn | {:.1} |", median(rendering));
    println!("| `check .` | {:.1} |", median(checking));
    Ok(())
}
