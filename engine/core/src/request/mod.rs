//! Requests: a JSON object in, and one line of JSON out.
//!
//! Every request gets exactly one answer, however faulty it is. An op reads all of its fields before it acts, so a
//! request that is refused has changed nothing.

mod answer;
mod changes;
mod fields;
mod runs;
mod value;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use ashlar_dsl::{Context, Filter, GetAggregatesQuery, SqlQuery};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::value::RawValue;

use crate::names::excerpt;
use crate::render::Bytes;
use crate::{Change, Error, Result, Session};
pub use answer::Answer;
use fields::Fields;
pub use value::value_from_json;

const MAX_REQUEST_BYTES: usize = Answer::MAX_REQUEST_BYTES;

type Op = fn(&mut Session, Fields<'_>) -> Result<Answer>;

const OPS: &[(&str, Op)] = &[
    ("query", query),
    ("sql", sql),
    ("explain", explain),
    ("set", set),
    ("describe", describe),
    ("commit", commit),
    ("sync", sync),
    ("decide", decide),
    ("refresh", runs::refresh),
    ("run_due", runs::run_due),
    ("history", runs::history),
];

impl Session {
    /// Answers a JSON request, such as `{"op": "query", "by": ["city"]}`, with one line of JSON, and flushes `out`.
    ///
    /// The ops are `query`, `sql`, `explain`, `set`, `describe`, `commit`, `sync`, `decide`, `refresh`, `run_due` and
    /// `history`. A request that fails is answered with its [error](Error::to_json), so this fails only if `out` does.
    pub fn answer(&mut self, request: &str, out: impl Write) -> io::Result<()> {
        write_answer(parse(request.as_bytes()).and_then(|fields| self.perform(fields)), out)
    }

    /// Performs a request that stands alone, as one over HTTP does, and leaves the answer's format to the caller.
    ///
    /// It takes every op of [`answer`](Self::answer) but `set`.
    pub fn request(&self, request: &[u8]) -> Result<Answer> {
        let fields = parse(request)?;
        if fields.has_text("op", "set") {
            return Err(Error::Query("`set` has no later request to hold for; give each its own `context`".into()));
        }
        self.alias().perform(fields)
    }

    /// [Answers](Self::answer) each line of `requests` that isn't blank, until they end.
    ///
    /// Here a request may also carry a `role`, which holds for that request, and `now`, which sets the engine's clock
    /// and stops it there. A line that is too long, or isn't UTF-8, is answered with an error like any other.
    pub fn answer_lines(&mut self, requests: impl BufRead, mut out: impl Write) -> io::Result<()> {
        // PowerShell writes UTF-16, with a byte order mark.
        let mut requests =
            BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(requests));
        loop {
            // One byte past the limit shows that a line is too long, and the rest of it is never held.
            let mut line = Vec::new();
            if requests.by_ref().take(MAX_REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(());
            }
            line.pop_if(|last| *last == b'\n');
            let is_too_long = line.len() > MAX_REQUEST_BYTES;
            if is_too_long {
                requests.skip_until(b'\n')?;
            }
            let each = line.splitn(if is_too_long { 1 } else { usize::MAX }, |&byte| byte == b'\r');
            for request in each.filter(|request| is_too_long || !request.trim_ascii().is_empty()) {
                write_answer(parse(request).and_then(|fields| self.perform_line(fields)), &mut out)?;
            }
        }
    }

    fn perform_line(&mut self, mut fields: Fields<'_>) -> Result<Answer> {
        if let Some(now) = fields.take::<String>("now")? {
            self.access().check_writable("set the clock")?;
            self.core().clock.stop_at(now.parse().map_err(|error: Error| error.within("`now`"))?);
        }
        match fields.take::<String>("role")? {
            Some(role) => self.as_role(&role, |session| session.perform(fields)),
            None => self.perform(fields),
        }
    }

    fn perform(&mut self, mut fields: Fields<'_>) -> Result<Answer> {
        let name: Option<String> = fields.take("op")?;
        let Some((_, op)) = OPS.iter().find(|(known, _)| name.as_deref() == Some(known)) else {
            let fault = name.map_or("the request has no `op`".into(), |name| format!("`{}` is no op", excerpt(&name)));
            let known: Vec<_> = OPS.iter().map(|(name, _)| *name).collect();
            return Err(Error::Query(format!("{fault}; the ops are {}", known.join(", "))));
        };
        op(self, fields)
    }
}

fn parse(request: &[u8]) -> Result<Fields<'_>> {
    if request.len() > MAX_REQUEST_BYTES {
        return Err(Error::Query(format!("a request may be at most {}", Bytes(MAX_REQUEST_BYTES as u64))));
    }
    Fields::parse(request)
}

fn write_answer(answer: Result<Answer>, out: impl Write) -> io::Result<()> {
    answer.unwrap_or_else(|error| Answer::json(error.to_json())).write_json(out)
}

fn query(session: &mut Session, fields: Fields<'_>) -> Result<Answer> {
    let (query, supposing, show) = read_query(session, fields)?;
    Ok(Answer::rows(supposing.as_ref().unwrap_or(session).execute(&query)?, show))
}

fn sql(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let mut query = SqlQuery::new(fields.require::<String>("text")?);
    (query.params, query.context) = (fields.take_params()?, fields.take_context(Context::default())?);
    let show = fields.take("show")?.unwrap_or(usize::MAX);
    fields.finish()?;
    Ok(Answer::rows(session.sql(query)?, show))
}

fn explain(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let explain = if fields.take("analyze")?.unwrap_or(false) { Session::explain_analyze } else { Session::explain };
    let (query, supposing, _) = read_query(session, fields)?;
    Ok(Answer::json(explain(supposing.as_ref().unwrap_or(session), &query)?.to_json()))
}

fn set(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let context = fields.take_context(*session.context())?;
    fields.finish()?;
    *session.context_mut() = context;
    Ok(Answer::json("{}".into()))
}

fn describe(session: &mut Session, fields: Fields<'_>) -> Result<Answer> {
    fields.finish()?;
    Ok(Answer::json(session.describe()?.to_json()))
}

fn commit(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let changes = changes::take(&mut fields, "changes")?;
    fields.finish()?;
    session.commit(changes.ok_or_else(|| fields::missing("changes"))?).map(version)
}

fn sync(session: &mut Session, fields: Fields<'_>) -> Result<Answer> {
    fields.finish()?;
    session.sync().map(version)
}

fn decide(session: &mut Session, mut fields: Fields<'_>) -> Result<Answer> {
    let (decision, rows): (String, Vec<&RawValue>) = (fields.require("decision")?, fields.require("rows")?);
    fields.finish()?;
    session.decider(&decision)?.decide_json(&rows).map(Answer::decided)
}

fn version(version: u64) -> Answer {
    Answer::json(format!(r#"{{"version":{version}}}"#))
}

/// Reads a query, the session of its `what_if` if it has one, and how many of its rows to show.
fn read_query(session: &Session, mut fields: Fields<'_>) -> Result<(GetAggregatesQuery, Option<Session>, usize)> {
    let mut query = GetAggregatesQuery::default();
    query.cube = fields.take("cube")?;
    query.by = fields.take("by")?.unwrap_or_default();
    query.measures = fields.take("measures")?.unwrap_or_default();
    query.filter = fields.take::<String>("where")?.map(Filter::from);
    query.params = fields.take_params()?;
    query.subtotals = fields.take("subtotals")?.unwrap_or_default();
    query.having = fields.take("having")?;
    query.order_by = fields.take("order_by")?.unwrap_or_default();
    query.offset = fields.take("offset")?.unwrap_or_default();
    query.top = fields.take("top")?;
    query.context = fields.take_context(Context::default())?;
    let show = fields.take("show")?.unwrap_or(usize::MAX);
    let what_if = changes::take(&mut fields, "what_if")?;
    fields.finish()?;
    let suppose = |changes: Vec<Change>| {
        let params = Arc::new(query.params.clone());
        session.what_if(changes.into_iter().map(|change| change.with_params(params.clone())))
    };
    let supposing = what_if.map(suppose).transpose()?;
    Ok((query, supposing, show))
}
