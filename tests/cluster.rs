//! A cluster's rows, counts and verdicts equal the naive twin's, however the facts are dealt out to its nodes.
//!
//! These nodes run in this process. Those of `engine/cli/tests/cluster` have their own.

use std::sync::Arc;

use ashlar_cluster::{Cluster, Credentials, DataNode};
use ashlar_cube::{Engine, EngineBuilder, Session};
use fastrand::Rng;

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
            match question.answer(&facts) {
                Ok(answer) => properties::assert_agrees(&session, &query, &answer, facts.len() as u64),
                Err(_) => assert_eq!(session.execute(&query).err().map(|it| it.kind()), Some("overflow")),
            }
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

/// Deals `rows` out to between one and four nodes, evenly or not, and opens a query node on them.
fn deal(
    rows: Vec<Row>,
    seed: usize,
    rng: &mut Rng,
    mut holding: impl FnMut(Vec<Row>) -> EngineBuilder,
) -> (Session, Vec<DataNode>) {
    let (count, skew) = (seed % 4 + 1, pick(rng, &[1, 1, 30]));
    let mut shares = vec![Vec::new(); count];
    rows.into_iter().for_each(|row| shares[(rng.f64().powi(skew) * count as f64) as usize].push(row));
    rng.shuffle(&mut shares);

    let (credentials, free) = (Credentials::new("secret").unwrap(), "127.0.0.1:0".parse().unwrap());
    let start = |share| DataNode::start(holding(share).open().unwrap().session(), free, &credentials).unwrap();
    let nodes: Vec<_> = shares.into_iter().map(start).collect();
    let cluster = Cluster::new(nodes.iter().map(DataNode::url), &credentials).unwrap();
    (Engine::builder().with_transport(Arc::new(cluster)).open().unwrap().session(), nodes)
}
