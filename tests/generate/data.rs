//! Random sales, in a star or a snowflake. The names are fixed; each column's spread, skew and nulls are not.

use ashlar_cube::ColumnType::{self, Bool, Date, Decimal, Float, Int, Text};
use ashlar_cube::Value;
use fastrand::Rng;

use super::{one_in, pick};
use crate::naive::{Expr, Hierarchy, Join, Level, Operator, Row, Source, Table, World};

/// How many different values the facts' columns take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variety {
    /// From one to nearly one for each fact, column by column.
    Mixed,
    /// As many as each column allows.
    Greatest,
}

/// A world of `facts` facts.
pub fn world(rng: &mut Rng, facts: usize, variety: Variety) -> World {
    // The facts refer to an eighth more keys than a joined table has, and so some go unmatched.
    let [stores, products] = [(); 2].map(|()| pick(rng, &[1, 9, 40, 300, facts / 20 + 2]));
    let regions = pick(rng, &[0, 3, 7, 12]);
    let keys = |rows: usize| rows + rows / 8 + 1;
    let store_key = Column::new("store_id", Int, stores, |n| Value::Int(n * 1_000_003 - 5));
    let product_key = Column::new("product_id", Text, products, word);
    let region_key = Column::new("region_id", Int, regions, Value::Int);
    let big = Column { value: pick(rng, &[large, extreme]), ..Column::new("big", Int, 1 << 20, Value::Int) };

    let sales = [
        Column { name: "store", most: keys(stores), ..store_key },
        Column { name: "product", most: keys(products), ..product_key },
        Column { name: "sale_region", most: keys(regions), ..region_key },
        Column::new("sold_on", Date, 1_500, |n| Value::Date(n as i32 - 400)),
        Column::new("channel", Text, 6, word),
        Column::new("gift", Bool, 2, |n| Value::Bool(n == 1)),
        Column::new("ticket", Int, 1 << 20, |n| Value::Int(n * 7 - 20)),
        Column::new("serial", Text, 1 << 20, word),
        Column::new("units", Int, 100, Value::Int),
        Column::new("delta", Int, 80_000, |n| Value::Int(signed(n))),
        big,
        // Eighths add up exactly, so a sum of these is the same in any order.
        Column::new("weight", Float, 16_000, |n| Value::Float(signed(n + 1) as f64 / 8.0)),
        Column::new("price", Decimal(9, 2), 100_000, |n| Value::Decimal { digits: (n * 13 - 90).into(), scale: 2 }),
    ];
    let store_columns = [
        store_key,
        Column::new("town", Text, 20, word),
        Column::new("area", Int, 500, Value::Int),
        Column { name: "store_region", most: keys(regions), ..region_key },
    ];
    let product_columns = [
        product_key,
        Column::new("brand", Text, 8, word),
        Column::new("grade", Int, 12, |n| Value::Int(signed(n))),
        Column::new("cost", Decimal(6, 3), 900, |n| Value::Decimal { digits: n.into(), scale: 3 }),
    ];
    let joins = vec![
        Join { table: keyed(rng, "stores", &store_columns), on: "store" },
        Join { table: keyed(rng, "products", &product_columns), on: "product" },
        Join {
            table: keyed(rng, "regions", &[region_key, Column::new("country", Text, 4, word)]),
            on: pick(rng, &["sale_region", "store_region"]),
        },
    ];

    let mut world = World { facts: table(rng, "sales", &sales, facts, variety), joins, hierarchies: Vec::new() };
    // Repeated facts make even the widest key come back.
    for _ in 0..facts / 10 {
        world.facts.rows[rng.usize(..facts)] = pick(rng, &world.facts.rows);
    }
    world.hierarchies = hierarchies(&world);
    rng.shuffle(&mut world.hierarchies);
    world
}

fn hierarchies(world: &World) -> Vec<Hierarchy> {
    let field = |name| Expr::Field(world.field(name));
    let with = |name, operator, number: i64| field(name).binary(operator, Expr::Constant(number.into()));
    let level = |name, from| Level { name, source: Source::Expression(from), sort_by: None };
    let plain = |name| level(name, field(name));
    let part = |name| Level { name, source: Source::PartOf(world.field("sold_on")), sort_by: None };
    let best_first = Level { sort_by: Some(with("grade", Operator::Multiply, -1)), ..plain("grade") };
    let bands = [("size", with("area", Operator::Remainder, 3)), ("lot", with("units", Operator::Remainder, 5))];
    [
        ("place", vec![plain("country"), plain("town"), level("outlet", field("store_id"))]),
        ("goods", vec![plain("brand"), best_first, level("item", field("product"))]),
        ("calendar", ["year", "quarter", "month", "day"].map(part).into()),
        ("bands", bands.map(|(name, from)| level(name, from)).into()),
        ("route", vec![plain("channel"), plain("gift")]),
        ("tickets", vec![plain("ticket")]),
    ]
    .map(|(name, levels)| Hierarchy { name, levels })
    .into()
}

/// A column that takes up to `most` values: `value(0)`, `value(1)` and so on.
#[derive(Clone, Copy)]
struct Column {
    name: &'static str,
    column_type: ColumnType,
    most: usize,
    value: fn(i64) -> Value,
}

impl Column {
    fn new(name: &'static str, column_type: ColumnType, most: usize, value: fn(i64) -> Value) -> Self {
        Self { name, column_type, most, value }
    }

    fn draw(self, rng: &mut Rng, rows: usize, variety: Variety) -> Vec<Value> {
        // Near 256 and 65,536 values, a code needs another byte.
        let few = pick(rng, &[1, 2, 5, 30, 255, 256, 257, 65_536]).min(self.most);
        let mixed = variety == Variety::Mixed;
        let span = if mixed && rng.bool() { few } else { self.most } as f64;
        let null_share = if mixed && one_in(rng, 40) { 1.0 } else { pick(rng, &[0.0, 0.0, 0.002, 0.2]) };
        let layout = rng.u8(..if mixed { 4 } else { 2 });
        let value = |row| {
            let place = match layout {
                0 => row as f64 / rows as f64,
                1 | 2 => rng.f64(),
                _ => rng.f64().powi(6),
            };
            if rng.f64() < null_share { Value::Null } else { (self.value)((place * span) as i64) }
        };
        (0..rows).map(value).collect()
    }
}

fn table(rng: &mut Rng, name: &'static str, columns: &[Column], rows: usize, variety: Variety) -> Table {
    let mut drawn: Vec<_> = columns.iter().map(|column| column.draw(rng, rows, variety).into_iter()).collect();
    let rows: Vec<Row> = (0..rows).map(|_| drawn.iter_mut().flat_map(Iterator::next).collect()).collect();
    Table { name, columns: columns.iter().map(|column| (column.name, column.column_type)).collect(), rows }
}

/// A table with a row for each value of its first column.
fn keyed(rng: &mut Rng, name: &'static str, columns: &[Column]) -> Table {
    let mut table = table(rng, name, columns, columns[0].most, Variety::Mixed);
    (0..).zip(&mut table.rows).for_each(|(n, row)| row[0] = (columns[0].value)(n));
    rng.shuffle(&mut table.rows);
    table
}

/// 0, -1, 1, -2, 2 and so on.
fn signed(n: i64) -> i64 {
    if n % 2 == 0 { n / 2 } else { -n / 2 - 1 }
}

/// A different text for each number, in no order, beginning with the awkward ones.
fn word(n: i64) -> Value {
    let awkward = ["elm", "", "Oak", "null", "d'Or", "ärt"];
    let stem = awkward[n as usize % awkward.len()];
    if n < awkward.len() as i64 { stem.into() } else { format!("{stem}{n}").into() }
}

/// Integers that a float can't hold, but whose sums mostly fit.
fn large(n: i64) -> Value {
    Value::Int(if n % 16 == 3 { signed(n / 16 + 1).signum() * ((1 << 54) + n) } else { signed(n) << 20 })
}

/// Integers at both ends of the type, whose running sums overflow even where the final one fits.
fn extreme(n: i64) -> Value {
    Value::Int([i64::MAX - n / 4, n, i64::MIN + n / 4, -n][n as usize % 4])
}
