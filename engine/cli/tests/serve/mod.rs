//! Runs `ashlar serve` on free ports, and talks to it as its clients do.

mod http;
mod life;
mod postgres;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value as Json;
use tempfile::TempDir;
use tokio_postgres::{Client, NoTls};

use crate::until;

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients/model.toml");
/// Twenty-seven billion rows, none of which passes.
const ENDLESS: &str =
    "select count(*) from orders a, orders b, orders c where a.order_id + b.order_id + c.order_id = 0";

struct Served {
    process: Child,
    printed: BufReader<ChildStdout>,
    http: String,
    postgres: String,
    _state: TempDir,
}

struct Reply {
    status: u16,
    /// In lower case.
    head: String,
    body: Vec<u8>,
}

/// The command, with each user's name and a `!` as their password.
fn command(model: impl AsRef<Path>, flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ashlar"));
    command.arg("serve").arg(model.as_ref()).args(flags).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.args(["--postgres", "127.0.0.1:0"]).env("ANA_TOKEN", "ficha");
    command
        .envs(["ana", "rui", "loader"].map(|name| (format!("{}_PASSWORD", name.to_uppercase()), format!("{name}!"))));
    command
}

fn basic(name: &str, password: &str) -> String {
    format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}")))
}

impl Served {
    fn new(model: impl AsRef<Path>, flags: &[&str]) -> Self {
        let state = TempDir::new().unwrap();
        let mut command = command(model, flags);
        command.args(["--http", "127.0.0.1:0", "--state"]).arg(state.path()).stderr(Stdio::inherit());
        let mut process = command.spawn().unwrap();
        let printed = BufReader::new(process.stdout.take().unwrap());
        let mut served = Self { process, printed, http: String::new(), postgres: String::new(), _state: state };
        served.http = served.line("http on ").split_once("://").unwrap().1.into();
        served.postgres = served.line("postgres on ");
        served
    }

    /// The rest of the next line that it prints.
    fn line(&mut self, start: &str) -> String {
        let mut line = String::new();
        self.printed.read_line(&mut line).unwrap();
        line.trim_end().strip_prefix(start).unwrap_or_else(|| panic!("it printed `{line}`")).into()
    }

    /// A request as it is sent. `headers` replace the usual ones of their names.
    fn request(&self, line: &str, headers: &[&str], body: &str) -> String {
        let (host, length) = (format!("Host: {}", self.http), format!("Content-Length: {}", body.len()));
        let name = |header: &str| header.split(':').next().map(str::to_owned);
        let usual = [host.as_str(), &length, "Content-Type: application/json", "Connection: close"];
        let usual = usual.into_iter().filter(|usual| !headers.iter().any(|given| name(given) == name(usual)));
        format!(
            "{line} HTTP/1.1\r\n{}\r\n\r\n{body}",
            usual.chain(headers.iter().copied()).collect::<Vec<_>>().join("\r\n")
        )
    }

    fn start(&self, line: &str, headers: &[&str], body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.http).unwrap();
        stream.write_all(self.request(line, headers, body).as_bytes()).unwrap();
        stream
    }

    fn send(&self, line: &str, headers: &[&str], body: &str) -> Reply {
        Reply::read(self.start(line, headers, body))
    }

    fn ask(&self, user: &str, request: &Json) -> (u16, Json) {
        let reply = self.send("POST /v1/request", &[&basic(user, &format!("{user}!"))], &request.to_string());
        (reply.status, reply.json())
    }

    /// Waits until the metrics have this line.
    #[track_caller]
    fn until_metric(&self, line: &str) {
        until(|| self.send("GET /metrics", &[&basic("ana", "ana!")], "").text().lines().any(|it| it == line));
    }

    async fn sign_in(&self, user: &str, password: &str) -> Result<Client, tokio_postgres::Error> {
        let address = format!("postgresql://{user}:{password}@{}/ashlar", self.postgres);
        let (client, connection) = tokio_postgres::connect(&address, NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }

    async fn connect(&self, user: &str) -> Client {
        self.sign_in(user, &format!("{user}!")).await.unwrap()
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Reply {
    fn read(stream: impl Read) -> Self {
        let mut stream = BufReader::new(stream);
        let line = |stream: &mut dyn BufRead| stream.lines().next().unwrap().unwrap().to_lowercase();
        let head: Vec<_> = std::iter::repeat_with(|| line(&mut stream)).take_while(|it| !it.is_empty()).collect();
        let mut body = Vec::new();
        if let Some(length) = head.iter().find_map(|header| header.strip_prefix("content-length: ")) {
            stream.take(length.parse().unwrap()).read_to_end(&mut body).unwrap();
        } else {
            while let length @ 1.. = u64::from_str_radix(&line(&mut stream), 16).unwrap() {
                stream.by_ref().take(length).read_to_end(&mut body).unwrap();
                line(&mut stream);
            }
        }
        Self { status: head[0][9..12].parse().unwrap(), head: head.join("\n"), body }
    }

    fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    fn json(&self) -> Json {
        serde_json::from_str(self.text()).unwrap()
    }
}
