//! A data node's side: it holds its share to the limits first, and only then writes an answer.

use std::sync::Arc;
use std::time::Instant;

use ashlar_kernel::{Halt, Stop};
use serde::Serialize;

use super::protocol::{RELEASE, Reply, Request, Topic};
use super::refusal::Refusal;
use super::{Arrays, Ask, Published, Retrieval, message};
use crate::cube::{Attribute, FactsRequest, View};
use crate::exec::Limits;
use crate::expr::{Portable, guarded};
use crate::store::{Snapshot, Stamp};
use crate::{Error, LocationLimit, Session, SetBy};

type Answer<T = Vec<u8>> = Result<T, Refusal>;

impl Session {
    /// Answers a request that a query node sent through its [`Transport`](crate::Transport), or refuses it.
    ///
    /// This session's ceilings and its role hold. Dropping the future cancels the work.
    pub fn answer_query_node(&self, request: Vec<u8>) -> impl Future<Output = Result<Vec<u8>, String>> + Send + use<> {
        let answer = self.in_background(move |session, halt| {
            session.core().counters.query(|| session.guarded(|| guarded(|| Ok(answer(session, &request, halt)))))
        });
        async move {
            let answer = answer.await.unwrap_or_else(|error| Err(error.into()));
            answer.map_err(|refusal| serde_json::to_string(&refusal).expect("a refusal is plain data"))
        }
    }
}

/// One request on its way.
struct Call<'a> {
    session: &'a Session,
    snapshot: &'a Arc<Snapshot>,
    limits: Limits,
    /// Those of the request, and those of the answer.
    given: Arrays,
    arrays: Arrays,
    locations: u64,
    start: Instant,
}

fn answer(session: &Session, bytes: &[u8], halt: &Halt) -> Answer {
    let (start, core) = (Instant::now(), session.core());
    let (request, given): (Request<Topic>, _) = message::read(bytes)?;
    let failed = |message: &str| Refusal::Other { kind: "node".into(), message: message.into() };
    if request.release != RELEASE {
        return Err(failed(&format!("it runs Ashlar {RELEASE}, and the query node another release")));
    } else if core.cluster.is_some() {
        return Err(failed("it is a query node itself"));
    }
    let snapshot = request.lease.map_or_else(|| Some(session.snapshot()), |lease| core.leases.find(lease));
    let snapshot = snapshot.ok_or_else(|| failed("it no longer has the snapshot that the query was reading"))?;
    let published = snapshot.catalog.published.get_or_init(|| Published::of(&snapshot.catalog));
    if request.model.is_some_and(|model| model != published.fingerprint) {
        return Err(Refusal::OtherModel);
    }
    let (limits, arrays) = (session.limits(&request.context, None), Arrays::default());
    let mut call = Call { session, snapshot: &snapshot, limits, given, arrays, locations: 0, start };
    let Topic::Cube { name, table, restriction, ask } = request.ask else { return call.reply(published) };

    let (cubes, budget) = (&snapshot.catalog.cubes, call.limits.enforced_since(start, core, halt.clone()));
    let view = || {
        let view = View::new(&cubes[session.access().cube_among(cubes, Some(&name))?], &snapshot, &budget);
        let view = view.under(session.access())?;
        let view = if let Some(table) = table { view.measure_table(table)? } else { view };
        let Some(conditions) = &restriction else { return Ok(view) };
        let conditions = Portable::to_conditions(conditions, &view, &call.given)?;
        let filter = format!("{name:?} {table:?} {:?}", conditions.iter().map(|it| &it.test.expr).collect::<Vec<_>>());
        view.within(conditions, Stamp::from(&core.leases.token(blake3::hash(filter.as_bytes()))))
    };
    let answered = view().and_then(|view| call.about(&view, ask));
    core.counters.note(answered.map_err(|error| call.limits.blame(error, &budget, core)))?
}

impl Call<'_> {
    fn about(&mut self, view: &View, ask: Ask) -> crate::Result<Answer> {
        Ok(match ask {
            Ask::Members(levels) => {
                let listings = levels.into_iter().map(|level| view.listing(level, &mut self.arrays));
                let listings = listings.collect::<crate::Result<Vec<_>>>()?;
                self.reply(listings)
            }
            Ask::Dates(level) => view.date_range(level).map(|dates| self.reply([dates.min, dates.max]))?,
            Ask::FactCount => self.reply(view.fact_count()?),
            Ask::Digest => self.reply(view.digest()?),
            Ask::Unmatched(join) => self.reply(view.unmatched_count(join)?),
            Ask::Facts { retrievals, known } => self.facts(view, &retrievals, &known)?,
            Ask::Rows { columns, conditions, chunk, chunks, limit } => {
                let scan = view.row_scan(&columns, &Portable::to_conditions(&conditions, view, &self.given)?)?;
                let (columns, rows, _memory) =
                    scan.read_some((chunk..scan.pages()).step_by(chunks.max(1)), limit, view.budget)?;
                let slots: Vec<_> = columns.into_iter().map(|column| self.arrays.put(column)).collect();
                self.reply((slots, rows))
            }
        })
    }

    /// No retrieval has more locations here than on all nodes together, so a limit that is broken here is broken.
    fn facts(&mut self, view: &View, retrievals: &[Retrieval], known: &[Attribute]) -> crate::Result<Answer> {
        let mut scanned = Vec::new();
        for (number, Retrieval { keys, conditions, aggregates }) in retrievals.iter().enumerate() {
            let (conditions, room) =
                (&Portable::to_conditions(conditions, view, &self.given)?, self.limits.room(self.locations));
            let aggregates =
                aggregates.iter().map(|it| it.to_aggregate(view, &self.given)).collect::<crate::Result<Vec<_>>>()?;
            let (max_locations, strategy) =
                (room.map_or(u64::MAX, |it| it.locations), self.session.core().tuning.strategy);
            let request = FactsRequest { keys, conditions, aggregates: &aggregates, max_locations, strategy };
            match (view.share_of_facts(&request), view.budget.stopped(), room) {
                (Err(_), Some(Stop::Locations), Some(room)) => {
                    let fresh = self.session.core().unlimited();
                    let view = view.with_budget(&fresh);
                    let members = keys.iter().flat_map(|key| key.path()).map(|level| view.member_count(level));
                    return Ok(Err(Refusal::Locations {
                        retrieval: number,
                        is_transient: room.limit == LocationLimit::Transient,
                        ceiling: (room.set_by != SetBy::Query).then_some(room.max),
                        members: members.collect::<crate::Result<_>>()?,
                    }));
                }
                (facts, ..) => scanned.push((facts?, aggregates)),
            }
            self.locations += scanned[number].0.points.len as u64;
        }
        let retrieved = view.export(&scanned, known, &mut self.arrays)?;
        let _memory = view.budget.reserve(2 * self.arrays.bytes())?;
        Ok(self.reply(retrieved))
    }

    fn reply(&self, answer: impl Serialize) -> Answer {
        let (lease, seconds) = (self.session.core().leases.grant(self.snapshot), self.start.elapsed().as_secs_f64());
        let reply = Reply { lease, version: self.snapshot.version, locations: self.locations, seconds, answer };
        message::write(&reply, &self.arrays).map_err(Error::into)
    }
}
