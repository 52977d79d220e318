//! A cluster's rows, counts and verdicts equal the naive twin's, however the facts are dealt out to its nodes.
//!
//! These nodes run in this process. Those of `engine/cli/tests/cluster` have their own.

use std::sync::Arc;

use ashlar_cluster::{Cluster, Credentials, DataNode};
use ashlar_cube::{Engine, EngineBuilder, QueriesResultLimit, Session};
use fastrand::Rng;

use crate::check::{Folder, assert_error, by};
use crate::generate::{Questions, Variety, for_each_seed, pick, space, targets, world};
use crate::naive::Row;
use crate::properties::OnPanic;
use crate::{journeys, properties};

#[test]
fn aggregates() {
    for_each_seed(4, |seed, rng| {
        let count = pick(rng, &[0, 3, 40, 80, 300, 1_500]);
        let mut world = world(rng, count, Variety::Mixed);
        let facts = world.facts();
        let (session, _nodes) = deal(world.facts.rows.clone(), seed, rng, |share| {
            world.facts.rows = share;
            world.builders()()
        });
        let mut questions = Questions { rng, world: &world, facts: &facts, most_groupings: 12 };
        for _ in 0..5 {
            let question = questions.any();
            let query = question.query();
            let _note = OnPanic(format!("{count} facts: {query:#?}"));
            properties::assert_agrees(&session, &query, &question.answer(&facts), facts.len() as u64);
        }
    });
}

#[test]
fn functions() {
    for_each_seed(4, |seed, rng| {
        let mut space = space(seed, rng);
        space.targets = (seed % 3 == 2).then(|| targets(rng, &space));
        let (session, _nodes) = deal(space.world.facts.rows.clone(), seed, rng, |share| {
            space.world.facts.rows = share;
            space.builder()
        });
        for _ in 0..6 {
            let (journey, wanted) = journeys::telling_journey(rng, &space);
            let query = journey.query(&space);
            let _note = OnPanic(format!("{query:?}"));
            journeys::assert_agrees(&session, &query, &wanted);
        }
    });
}

#[test]
fn a_limit_that_only_the_merge_breaks_gives_the_counts_of_members() {
    let share = |rows| Folder::new("tables.t.source = 't.csv' \n [cubes.t]", &[("t.csv", rows)]);
    let (session, _nodes) = open(["n \n 1 \n 2", "n \n 2 \n 3"].map(share).iter().map(Folder::builder));
    let error = session.execute(&by(["n"]).with_context_value(QueriesResultLimit::with_limit(2, 9))).unwrap_err();
    assert_error(&error, "result_size", &["n (3 members)"]);
}

/// Deals `rows` out to between one and four nodes, evenly or not, and opens a query node on them.
fn deal(
    rows: Vec<Row>,
    seed: usize,
    rng: &mut Rng,
    holding: impl FnMut(Vec<Row>) -> EngineBuilder,
) -> (Session, Vec<DataNode>) {
    let (count, skew) = (seed % 4 + 1, pick(rng, &[1, 1, 30]));
    let mut shares = vec![Vec::new(); count];
    rows.into_iter().for_each(|row| shares[(rng.f64().powi(skew) * count as f64) as usize].push(row));
    rng.shuffle(&mut shares);
    open(shares.into_iter().map(holding))
}

/// A query node on a data node for each share.
fn open(shares: impl Iterator<Item = EngineBuilder>) -> (Session, Vec<DataNode>) {
    let (credentials, free) = (Credentials::new("secret").unwrap(), "127.0.0.1:0".parse().unwrap());
    let start = |share: EngineBuilder| DataNode::start(share.open().unwrap().session(), free, &credentials).unwrap();
    let nodes: Vec<_> = shares.map(start).collect();
    let cluster = Cluster::new(nodes.iter().map(DataNode::url), &credentials).unwrap();
    (Engine::builder().with_transport(Arc::new(cluster)).open().unwrap().session(), nodes)
}
