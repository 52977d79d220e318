//! A client's socket, as messages of bounded size.

use std::collections::VecDeque;
use std::future::pending;
use std::io::{self, ErrorKind};

use futures::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

use super::codec::Codec;
use super::pgwire::api::ClientInfo;
pub use super::pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Message};
use super::pgwire::tokio::server::{MaybeTls, negotiate_tls};
use super::{Fault, Result};
use crate::tls::Tls;

const STRANGERS_MESSAGE_BYTES: usize = 16 << 10;
const USERS_MESSAGE_BYTES: usize = 16 << 20;
/// How many messages are read past a running query, to see whether its client has left.
const MOST_AHEAD: usize = 8;

pub struct Wire {
    pub is_secure: bool,
    socket: Framed<MaybeTls, Codec>,
    ahead: VecDeque<Message>,
}

impl Wire {
    /// Lets the client choose TLS, if there is any. `None` if the handshake fails.
    pub async fn open(stream: TcpStream, tls: Option<&Tls>) -> Option<Self> {
        let mut socket = negotiate_tls::<()>(stream, tls.map(|tls| tls.postgres.clone())).await.ok()??;
        socket.set_backpressure_boundary(64 << 10);
        let (is_secure, socket) = (socket.is_secure(), socket.map_codec(|_| Codec::new(STRANGERS_MESSAGE_BYTES)));
        Some(Self { is_secure, socket, ahead: VecDeque::new() })
    }

    /// Allows the messages of a client that has signed in.
    pub fn trust(&mut self) {
        self.socket.codec_mut().max_message_bytes = USERS_MESSAGE_BYTES;
    }

    pub async fn receive(&mut self) -> Result<Message> {
        match self.ahead.pop_front() {
            Some(message) => Ok(message),
            None => self.read().await,
        }
    }

    /// Ends only if the client leaves. What it sends meanwhile is kept for [`receive`](Self::receive).
    pub async fn broken(&mut self) -> Fault {
        while self.ahead.len() < MOST_AHEAD {
            match self.read().await {
                Ok(message) => self.ahead.push_back(message),
                Err(fault) => return fault,
            }
        }
        pending().await
    }

    /// Queues a reply. It goes out with the next flush, or once enough has gathered.
    pub async fn queue(&mut self, reply: Reply) -> Result<()> {
        Ok(self.socket.feed(reply).await?)
    }

    pub async fn flush(&mut self) -> Result<()> {
        Ok(self.socket.flush().await?)
    }

    pub async fn send(&mut self, reply: Reply) -> Result<()> {
        Ok(self.socket.send(reply).await?)
    }

    /// Says why the connection ends, in case the client is still there.
    pub async fn close(mut self, why: Fault) {
        if self.queue(why.fatal().into_message()).await.is_ok() {
            let _ = self.socket.close().await;
        }
    }

    async fn read(&mut self) -> Result<Message> {
        let message = self.socket.next().await.unwrap_or_else(|| Err(io::Error::from(ErrorKind::UnexpectedEof).into()));
        message.map_err(Fault::fatal)
    }
}
