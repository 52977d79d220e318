//! Spreads an Ashlar cube's facts over several machines. A [`DataNode`] serves an engine's cubes, and an engine that is
//! opened on a [`Cluster`] of them is a query node: it answers as one engine with all of their facts would.
//!
//! The engine decides what to ask and merges the answers. This crate only carries the bytes, as a plan of one leaf
//! that `datafusion-distributed` runs on each node.
//!
//! ```
//! use std::sync::Arc;
//!
//! use ashlar_cluster::{Cluster, Credentials, DataNode};
//! use ashlar_cube::{ColumnType, Cube, Engine, Table};
//!
//! let credentials = Credentials::new("a-long-random-secret")?;
//! let sales = Table::new("sales").with_type("amount", ColumnType::Int);
//! let share = Engine::builder().with_table(sales).with_cube(Cube::builder("sales").build()?).open()?;
//! let node = DataNode::start(share.session(), "127.0.0.1:0".parse()?, &credentials)?;
//!
//! let cluster = Cluster::new([node.url()], &credentials)?;
//! let engine = Engine::builder().with_transport(Arc::new(cluster)).open()?;
//! assert_eq!(engine.describe()?.cubes[0].name, "sales");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cluster;
mod credentials;
mod endpoint;
mod error;
mod leaf;
mod link;
mod node;
mod reply;
mod wire;

pub use cluster::Cluster;
pub use credentials::Credentials;
pub use error::SetupError;
pub use node::DataNode;
