//! The served data, and the answers that it must give.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use ashlar_cube::{Cube, Engine, Table};
use serde_json::{Value, json};

use crate::Outcome;

/// At least enough to break the location limit, and so for each store to sell on each day.
pub static FACTS: LazyLock<i64> = LazyLock::new(|| {
    std::env::var("ASHLAR_FACTS").ok().and_then(|count| count.parse().ok()).unwrap_or(5_000_000).max(200_000)
});
pub const REGIONS: i64 = 20;
pub const DAYS: i64 = 365;
const STORES: i64 = 200;
/// The writer replaces these pairs of rows again and again, so the data doesn't grow.
const PAIRS: i64 = 1_000;
const COLUMNS: [&str; 6] = ["id", "region", "store", "day", "customer", "amount"];

fn fact(id: i64) -> [i64; 6] {
    let store = id % STORES;
    [id, store % REGIONS, store, id / STORES % DAYS, id * 7_919 % 500_009, id * 31 % 997]
}

pub fn open(state: &Path) -> Outcome<Engine> {
    let column =
        |place: usize| Arc::new(Int64Array::from_iter_values((0..*FACTS).map(|id| fact(id)[place]))) as ArrayRef;
    let batch = RecordBatch::try_from_iter(COLUMNS.iter().enumerate().map(|(place, name)| (name, column(place))))?;
    let cube = Cube::builder("sales")
        .with_dimension("place")
        .with_hierarchy("place")
        .with_level("region")
        .with_level("store")
        .with_single_level_dimensions(["day", "customer"])
        .with_measure("revenue", "sum(amount)");
    let table = Table::from_batches("sales", [batch]).with_key(["id"]);
    Ok(Engine::builder().with_table(table).with_cube(cube.build()?).with_state(state).open()?)
}

/// The revenue of each store on each day, added up one fact at a time.
pub struct Answers(Vec<i64>);

impl Answers {
    pub fn new() -> Self {
        let mut sums = vec![0; (STORES * DAYS) as usize];
        (0..*FACTS).map(fact).for_each(|[_, _, store, day, _, amount]| sums[(store * DAYS + day) as usize] += amount);
        Self(sums)
    }

    /// Each store of the region, with its revenue.
    pub fn of(&self, region: i64, day: i64) -> Vec<(i64, i64)> {
        (region..STORES).step_by(REGIONS as usize).map(|store| (store, self.0[(store * DAYS + day) as usize])).collect()
    }
}

/// A sale and its refund, as two changes. Together they change no answer, so a query that saw half would be wrong.
pub fn commit() -> Value {
    let (pair, amount) = (fastrand::i64(0..PAIRS), fastrand::i64(1..1_000));
    let [_, region, store, day, customer, _] = fact(fastrand::i64(0..*FACTS));
    let upsert = |id: i64, amount: i64| {
        let row =
            json!({"id": id, "region": region, "store": store, "day": day, "customer": customer, "amount": amount});
        json!({"upsert": "sales", "rows": [row]})
    };
    json!({"op": "commit", "changes": [upsert(*FACTS + 2 * pair, amount), upsert(*FACTS + 2 * pair + 1, -amount)]})
}
