//! Runs `ashlar node` on free ports of loopback, and queries it through the library and through the command.

mod access;
mod failures;
mod life;
mod splits;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use ashlar_cluster::{Cluster, Credentials};
use ashlar_cube::{Engine, EngineBuilder, Session};
use serde_json::Value as Json;
use tempfile::TempDir;

use crate::{Outcome, finish};

const TOKEN: &str = "open-sesame";
const FREE: &str = "127.0.0.1:0";

/// A data node's process, which is killed when this is dropped.
struct Node {
    process: Child,
    url: String,
}

/// A folder for models and their data.
struct Files(TempDir);

/// `ashlar`, with the token in its environment.
fn command(name: &str, model: impl AsRef<Path>, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ashlar"));
    command.arg(name).arg(model.as_ref()).args(flags).env("ASHLAR_TOKEN", TOKEN);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn outcome(command: &mut Command) -> Outcome {
    finish(command.spawn().unwrap())
}

fn signal(process: &Child, name: &str) {
    let kill = format!("kill -{name} {}", process.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

fn credentials() -> Credentials {
    Credentials::new(TOKEN).unwrap()
}

fn query_node(urls: &[&str]) -> EngineBuilder {
    Engine::builder().with_transport(Arc::new(Cluster::new(urls, &credentials()).unwrap()))
}

fn ask(session: &Session, request: &Json) -> Json {
    let mut answer = Vec::new();
    session.clone().answer_lines(request.to_string().as_bytes(), &mut answer).unwrap();
    serde_json::from_slice(&answer).unwrap()
}

impl Node {
    fn start(model: impl AsRef<Path>, flags: &[&str]) -> Self {
        Self::start_at(FREE, model, flags)
    }

    fn start_at(address: &str, model: impl AsRef<Path>, flags: &[&str]) -> Self {
        let mut command = command("node", model, flags);
        let process = command.args(["--listen", address, "--threads", "1"]).stderr(Stdio::inherit()).spawn().unwrap();
        let (mut node, mut line) = (Self { process, url: String::new() }, String::new());
        BufReader::new(node.process.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        node.url = line.trim_end().strip_prefix("listening on ").expect("the node starts").into();
        node
    }

    /// Ends it, and starts it at the same address with another model.
    fn restart(self, model: impl AsRef<Path>) -> Self {
        let address = self.address().to_owned();
        drop(self);
        Self::start_at(&address, model, &[])
    }

    fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    fn signal(&self, name: &str) {
        signal(&self.process, name);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// A file that opens as the cube `numbers`, with these in its column `n`.
    fn numbers(&self, folder: &str, numbers: std::ops::Range<u32>) -> PathBuf {
        self.write(&format!("{folder}/numbers.csv"), numbers.fold("n\n".to_owned(), |text, n| text + &format!("{n}\n")))
    }

    fn empty_model(&self) -> PathBuf {
        self.write("empty.toml", "")
    }
}
