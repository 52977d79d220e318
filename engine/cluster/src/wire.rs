//! What both ends of a connection go by: how long to wait, and how much to send at once.

use std::error::Error;
use std::iter::successors;
use std::time::Duration;

/// How long connecting may take, and then again the TLS handshake.
pub const CONNECT_TIME: Duration = Duration::from_secs(3);
/// The silence after which either end pings the other. A busy node still answers, since queries have other threads.
pub const PING_INTERVAL: Duration = Duration::from_secs(1);
/// How long a ping may go unanswered before the peer counts as gone, and every call on the connection fails.
pub const PING_PATIENCE: Duration = Duration::from_secs(5);

/// Twice a user's largest request, whose expressions and values a query node passes on.
pub const MAX_REQUEST_BYTES: usize = 512 << 20;
/// An answer of any size travels in messages of this one.
pub const CHUNK_BYTES: usize = 2 << 20;
/// Room in a message for what surrounds a request or a chunk.
pub const ENVELOPE_BYTES: usize = 1 << 20;
/// HTTP/2's default would cut each chunk into 128 frames.
pub const FRAME_BYTES: u32 = 256 << 10;

/// `error`, its cause, and so on.
pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}

/// The network's errors say only "transport error" until the last.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = causes(error).last().unwrap_or(error);
    root.downcast_ref::<tonic::Status>().map_or_else(|| root.to_string(), |status| status.message().into())
}
