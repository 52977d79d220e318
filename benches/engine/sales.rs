//! A star of uniformly random sales in no order, the same on every run.

use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Date32Array, Float64Array, Int64Array, RecordBatch, StringArray};
use ashlar_cube::{Cube, Engine, Join, Table};
use fastrand::Rng;

const BATCH_ROWS: usize = 65_536;
const PRODUCTS: i64 = 2_000;
const FACTS_PER_CUSTOMER: usize = 40;
/// 2020 to 2025, in days since 1970.
const DAYS: std::ops::Range<i32> = 18_262..20_454;

/// The tables, as Arrow.
pub struct Sales {
    pub fact_count: usize,
    facts: Vec<RecordBatch>,
    customers: RecordBatch,
    products: RecordBatch,
}

impl Sales {
    pub fn generate(fact_count: usize) -> Self {
        let customers = fact_count.div_ceil(FACTS_PER_CUSTOMER).max(1) as i64;
        let mut rng = Rng::with_seed(1);
        let sizes = (0..fact_count).step_by(BATCH_ROWS).map(|start| BATCH_ROWS.min(fact_count - start));
        Self {
            fact_count,
            facts: sizes.map(|rows| facts(&mut rng, rows, customers)).collect(),
            customers: dimension("customer", customers, [("region", 5), ("country", 25), ("city", 250)]),
            products: dimension("product", PRODUCTS, [("department", 5), ("category", 25), ("brand", 200)]),
        }
    }

    pub fn open(&self) -> Engine {
        let hierarchies = [
            ("buyers", ["region", "country", "city", "customer"]),
            ("goods", ["department", "category", "brand", "product"]),
            ("calendar", ["year", "quarter", "month", "day"]),
        ];
        let mut cube = Cube::builder("sales")
            .with_join(Join::new("customers", ["customer"]))
            .with_join(Join::new("products", ["product"]))
            .with_single_level_dimensions(["channel"])
            .with_measure("revenue", "sum(cents)")
            .with_measure("orders", "count(*)");
        for (name, levels) in hierarchies {
            cube =
                levels.into_iter().fold(cube.with_dimension(name).with_hierarchy(name), |cube, it| cube.with_level(it));
        }
        Engine::builder()
            .with_table(Table::from_batches("sales", self.facts.clone()))
            .with_table(Table::from_batches("customers", [self.customers.clone()]).with_key(["customer"]))
            .with_table(Table::from_batches("products", [self.products.clone()]).with_key(["product"]))
            // This dates the latest hierarchy, which is the calendar.
            .with_cube(cube.with_date("sold_on").build().expect("the cube is sound"))
            .open()
            .expect("the sales load")
    }
}

fn facts(rng: &mut Rng, rows: usize, customers: i64) -> RecordBatch {
    let mut below = |end| Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.i64(0..end)))) as ArrayRef;
    let channels = ["app", "phone", "shop", "web"];
    let columns = [
        ("customer", below(customers)),
        ("product", below(PRODUCTS)),
        ("quantity", below(50)),
        ("discount", below(11)),
        ("cents", below(1_000_000)),
        ("kilos", Arc::new(Float64Array::from_iter_values((0..rows).map(|_| rng.f64() * 30.0)))),
        ("sold_on", Arc::new(Date32Array::from_iter_values((0..rows).map(|_| rng.i32(DAYS))))),
        ("channel", Arc::new(StringArray::from_iter_values((0..rows).map(|_| channels[rng.usize(..channels.len())])))),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns are of one length")
}

/// A keyed table with a text column for each level. Each level's size divides the next one's, so that they nest.
fn dimension(key: &str, rows: i64, levels: [(&str, i64); 3]) -> RecordBatch {
    let keys = (key, Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef);
    let levels = levels.map(|(name, members)| {
        let names = (0..rows).map(|row| format!("{name} {}", row % members));
        (name, Arc::new(StringArray::from_iter_values(names)) as ArrayRef)
    });
    RecordBatch::try_from_iter(std::iter::once(keys).chain(levels)).expect("the columns are of one length")
}
