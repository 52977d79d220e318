//! `POST /v1/request`: one request in, and its answer as JSON, CSV or Arrow.
//!
//! A result is whole before its status is sent. If its rows then can't all be written, the connection is broken off,
//! so that a client never takes a part for the whole.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use ashlar_cube::{Answer, Error};
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;

use super::{Refusal, guard};
use crate::server::Shared;

/// An answer of up to this many rows is written by the thread that made it, and goes out in one piece.
const FEW_ROWS: usize = 256;
const CHUNK_BYTES: usize = 64 << 10;
/// How long a client may leave a chunk unread. Until then it holds a thread and the result.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Format {
    Json,
    Csv,
    Arrow,
}

pub async fn answer(State(shared): State<Arc<Shared>>, headers: HeaderMap, body: Body) -> Result<Response, Refusal> {
    let user = guard::sign_in(&shared, &headers).await?;
    let (request, wanted) = (read(&headers, body).await?, Format::wanted(&headers));
    shared.http.requests.add_one();
    shared.work.run(&user.session, move |session, _| respond(session.request(&request)?, wanted)).await?
}

async fn read(headers: &HeaderMap, body: Body) -> Result<Bytes, Refusal> {
    // A form on another site can send any other type without asking first.
    if !guard::text(headers, CONTENT_TYPE).is_some_and(|given| Format::Json.is_named_by(given)) {
        let error = Error::Query("send the request as `Content-Type: application/json`".into());
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    let too_large = || {
        let error = Error::Query(format!("a request may be at most {} MiB", Answer::MAX_REQUEST_BYTES >> 20));
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error)
    };
    if body.size_hint().lower() > Answer::MAX_REQUEST_BYTES as u64 {
        return Err(too_large());
    }
    // Any other failure is the connection's, and nobody is there to read of it.
    to_bytes(body, Answer::MAX_REQUEST_BYTES).await.map_err(|_| too_large())
}

fn respond(answer: Answer, wanted: Format) -> Result<Response, Refusal> {
    let (format, rows) = answer.shown_rows().map_or((Format::Json, 0), |rows| (wanted, rows));
    let body = if rows <= FEW_ROWS {
        let mut bytes = Vec::new();
        format.write(&answer, &mut bytes).map_err(|error| Error::Query(error.to_string()))?;
        Body::from(bytes)
    } else {
        streamed(answer, format)
    };
    Ok(([(CONTENT_TYPE, format.content_type())], body).into_response())
}

fn streamed(answer: Answer, format: Format) -> Body {
    let ((sender, mut written), (relay, mut chunks)) = (mpsc::channel(2), mpsc::channel(2));
    let writer = tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender));
        format.write(&answer, &mut out).and_then(|()| out.flush())
    });
    // Giving up on the client drops `written`, which frees the writer.
    let relaying = tokio::spawn(async move {
        while let Some(chunk) = written.recv().await {
            relay.send_timeout(chunk, PATIENCE).await.map_err(|_| ErrorKind::TimedOut)?;
        }
        writer.await?
    });
    let ending = stream::once(async { relaying.await?.map(|()| Bytes::new()) });
    Body::from_stream(stream::poll_fn(move |context| chunks.poll_recv(context)).map(Ok::<_, io::Error>).chain(ending))
}

struct Chunks(mpsc::Sender<Bytes>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.0
            .blocking_send(Bytes::copy_from_slice(chunk))
            .map(|()| chunk.len())
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Format {
    /// The first that `Accept` names, or else JSON.
    fn wanted(headers: &HeaderMap) -> Self {
        let known = |name| [Self::Json, Self::Csv, Self::Arrow].into_iter().find(|format| format.is_named_by(name));
        guard::text(headers, ACCEPT).and_then(|names| names.split(',').find_map(known)).unwrap_or(Self::Json)
    }

    fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Arrow => "application/vnd.apache.arrow.stream",
        }
    }

    fn is_named_by(self, media_type: &str) -> bool {
        let [ours, theirs] = [self.content_type(), media_type].map(|it| it.split(';').next().unwrap_or(it).trim());
        ours.eq_ignore_ascii_case(theirs)
    }

    fn write(self, answer: &Answer, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Json => answer.write_json(out),
            Self::Csv => answer.write_csv(out),
            Self::Arrow => answer.write_arrow(out),
        }
    }
}
