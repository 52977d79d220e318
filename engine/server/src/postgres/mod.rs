//! The PostgreSQL port.
//!
//! `pgwire` has the messages, and does the arithmetic of SCRAM. The conversation is ours: a client has no session
//! until [`sign_in`] returns one, and any failure before that ends the connection.
//!
//! A [statement] goes one of three ways. A query of data goes to the user's session, word for word. A query of the
//! [catalog] goes to a small database that knows only names and types. `SET`, `BEGIN` and the like change the
//! connection's [settings].

mod catalog;
mod codec;
mod command;
mod connection;
mod extended;
mod fault;
mod numeric;
mod params;
mod rows;
mod settings;
mod sign_in;
mod statement;
mod wire;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion_postgres::pgwire;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::account::random;
use crate::server::{GREETING_TIME, Shared};
pub use catalog::Catalog;
use connection::Connection;
use fault::{Fault, Result};
use wire::Wire;

pub async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let greeting = async {
        let mut wire = Wire::open(stream, shared.tls.as_ref()).await?;
        match sign_in::sign_in(&mut wire, &shared).await {
            Ok(signed_in) => signed_in.map(|(user, settings)| Connection::new(wire, shared.clone(), user, settings)),
            Err(fault) => {
                wire.close(fault).await;
                None
            }
        }
    };
    if let Some(Ok(Some(connection))) = shared.closing.run_until_cancelled(timeout(GREETING_TIME, greeting)).await {
        connection.serve().await;
    }
}

/// A cancel request comes on a connection of its own and without a password. It proves itself with the key that the
/// connection to be interrupted was given: a process id and a secret, both random here.
#[derive(Default)]
pub struct CancelKeys(Mutex<HashMap<(i32, i32), Arc<Notify>>>);

/// One connection's key, until this is dropped.
struct CancelKey<'a> {
    keys: &'a CancelKeys,
    key: (i32, i32),
    presented: Arc<Notify>,
}

impl CancelKeys {
    fn issue(&self) -> CancelKey<'_> {
        let key = (i32::from_ne_bytes(random()) & i32::MAX, i32::from_ne_bytes(random()));
        CancelKey { keys: self, key, presented: self.0.lock().entry(key).or_default().clone() }
    }

    /// Interrupts what that connection is doing now, and nothing that it does later.
    fn present(&self, key: (i32, i32)) {
        if let Some(connection) = self.0.lock().get(&key) {
            connection.notify_waiters();
        }
    }
}

impl Drop for CancelKey<'_> {
    fn drop(&mut self) {
        self.keys.0.lock().remove(&self.key);
    }
}
