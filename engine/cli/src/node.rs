//! `ashlar node`, and the flags that make any other command a query node.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use ashlar_cluster::{Cluster, Credentials, DataNode, SetupError};
use ashlar_cube::{Limit, RunRecord, SourceFiles};
use clap::Args;

use crate::args::{EngineArgs, ServiceArgs};
use crate::failure::Failure;
use crate::open::{open, wait_for_signal};
use crate::output::{self, report};

#[derive(Args)]
pub struct NodeArgs {
    /// Where to serve query nodes; port 0 picks a free one
    #[arg(long, value_name = "IP:PORT")]
    listen: SocketAddr,
    #[command(flatten)]
    service: ServiceArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(Args)]
pub struct ClusterArgs {
    /// Take cubes from these data nodes, with the secret in ASHLAR_TOKEN
    #[arg(long, value_name = "URL,...", value_delimiter = ',')]
    nodes: Vec<String>,
    /// The certificates, in PEM, that vouch for the data nodes' own
    #[arg(long, value_name = "FILE", requires = "nodes")]
    nodes_ca: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn cluster(&self) -> Result<Option<Cluster>, SetupError> {
        if self.nodes.is_empty() {
            return Ok(None);
        }
        let credentials = self.nodes_ca.iter().fold(Credentials::from_env()?, Credentials::with_authority);
        Cluster::new(self.nodes.iter().map(|url| url.trim()), &credentials).map(Some)
    }
}

pub fn node(args: &NodeArgs) -> Result<(), Failure> {
    if !args.engine.cluster.nodes.is_empty() {
        return Err(Failure::Usage("a data node serves its own facts; give --nodes to the query node".into()));
    }
    let mut credentials = Credentials::from_env()?;
    if let Some((certificate, key)) = args.service.tls() {
        credentials = credentials.with_certificate(certificate, key);
    }
    let session = open(&args.engine)?;
    let (signal, owner) = (wait_for_signal(), session.engine().session());
    let node = DataNode::start((*session).clone(), args.listen, &credentials)?;

    let (files, pause) = match args.service.sync_every {
        Limit::AtMost(pause) => (SourceFiles::Synced, pause),
        _ => (SourceFiles::LeftAlone, Duration::MAX),
    };
    let _scheduler = owner.start_scheduler(files, |outcome| match outcome {
        Ok(run @ RunRecord { error: Some(_), .. }) => report(run),
        Ok(_) => {}
        Err(error) => report(error),
    })?;
    output::print(|out| writeln!(out, "listening on {}", node.url()))?;
    while signal.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        if let Err(error) = owner.sync() {
            report(format_args!("can't sync: {error}"));
        }
    }
    node.stop();
    Ok(())
}
