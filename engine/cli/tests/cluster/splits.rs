//! However the facts are split over one to four nodes, answers and verdicts equal those of one engine.
//!
//! `ASHLAR_SEEDS=40` runs more splits than the usual four, and puts every question to each.

use std::path::PathBuf;

use ashlar_cube::{Engine, Session};
use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::{Files, Node, ask, query_node};

/// What every data node has. The types are given, since a share may have no rows to infer them from.
const SHARED: &str = r#"
[tables]
stores = { source = "stores.csv", key = ["store"] }
targets.source = "targets.csv"
stock = { source = "stock.csv", types = { counted_on = "date", item = "text", depot = "text", sacks = "int" } }
[tables.sales]
source = "sales.csv"
types = { id = "int", sold_on = "date", store = "int", item = "text", grade = "int", units = "int", price = "decimal(9,2)", weight = "float", gift = "bool" }

[cubes.sales]
joins = [{ table = "stores", on = ["store"] }]
measure_tables = [{ table = "targets", levels = { year = "yr", country = "land" } }]
single_level_dimensions = ["item"]
dimensions.time.calendar = { date = "sold_on", levels = ["year", "quarter", "month"] }
dimensions.place.geography.levels = ["country", "town"]
dimensions.quality.quality.levels = [{ name = "grade", sort_by = "units" }]
measures = { revenue = "sum(price * units)", sold = "sum(units)", goal = "sum(targets.amount)" }

[cubes.stock]
single_level_dimensions = ["item", "depot"]
dimensions.counts.counts = { levels = ["counted_on"], slicing = true }
measures = { on_hand = "sum(sacks)" }
"#;

/// What the query node adds.
const OWN: &str = r#"
[cubes.trade]
combine = ["sales", "stock"]
measures = { cover = "on_hand / sold" }

[roles.iberia]
cubes = { sales = "country in ('PT', 'ES') and units < 8" }
"#;

const BY: &[&[&str]] =
    &[&[], &["item"], &["month"], &["town"], &["grade"], &["quarter", "country"], &["gift", "year"], &["price"]];
const WHERE: &[&str] = &["true", "true", "year = 2026", "item <> 'elm' or units > 4", "town is null", "units > 99"];
const AGGREGATES: &[&[&str]] = &[
    &["revenue", "count(*) as n", "count(item) as named", "avg(price) as mean", "sum(weight) as load"],
    &["count(distinct item) as items", "count(distinct price) as prices", "sum(distinct units) as amounts"],
    &["median(price) as middle", "quantile_cont(units, 0.25) as low", "stddev(weight) as spread"],
    &["min(item) as a", "max(town) as z", "min(sold_on) as since", "max(price) filter (where gift) as dearest"],
    &[
        "string_agg(item, '|' order by id) as items",
        "bool_or(gift) as gifts",
        "first_value(item order by id desc) as latest",
    ],
    &["goal", "revenue / goal as attained"],
    &[
        "max(cast(sold_on as timestamp) - timestamp '2025-01-01 00:00:00') as longest",
        "min([id, 1]) as least",
        "count(distinct struct(id % 3, id % 2)) as pairs",
    ],
];
/// Each with a level along which it moves.
const CALLS: &[(&str, &str)] = &[
    ("town", "parent(revenue, geography)"),
    ("town", "total(count(distinct item), geography)"),
    ("year", "unfiltered(sold, calendar)"),
    ("town", "at(sold, country, 'PT')"),
    ("month", "shift(median(units), month, -1)"),
    ("grade", "shift(sold, grade, 1)"),
    ("town", "shift(sold, town, -1)"),
    ("month", "cumulative(sum(sold), calendar, year)"),
    ("item", "moving(avg(sold), item, 2)"),
    ("country", "across(max(sold), month, item)"),
    ("town", "rank(sold, geography)"),
];
const STATEMENTS: &[&str] = &[
    "select month, count(distinct item), avg(price) from cubes.sales group by 1 order by 1",
    "select country, year, measure(revenue), median(units) from cubes.sales group by cube (country, year) order by 1, 2, 3, 4",
    "select units % 3, string_agg(item, '' order by id) from cubes.sales group by 1 having count(*) > 1 order by 1",
    "select distinct item, gift from cubes.sales order by 1, 2",
    "select id, sold_on, town, item, price, weight, gift from cubes.sales where country = 'PT' or units > 6 order by id",
    "select id, rank() over (partition by item order by id) from cubes.sales order by id limit 9",
];

#[test]
fn any_split_answers_as_one_engine_does() {
    let wanted = std::env::var("ASHLAR_SEEDS").ok().map(|count| count.parse().expect("ASHLAR_SEEDS is a count"));
    for seed in 0..wanted.unwrap_or(4) {
        println!("seed {seed}");
        let (rng, files, count) = (&mut Rng::with_seed(seed as u64), Files::new(), seed % 4 + 1);
        let (sales, stock) = (sales(rng, count), stock(rng, count));
        let model = |node: Option<usize>| write_model(&files, node, &sales, &stock);
        let own = files.write("own.toml", OWN);
        let alone = Engine::builder().with_file(model(None)).with_file(&own).open().unwrap().session();
        let nodes: Vec<_> = (0..count).map(|node| Node::start(model(Some(node)), &[])).collect();
        let urls: Vec<_> = nodes.iter().map(|node| node.url.as_str()).collect();
        let cluster = query_node(&urls).with_file(own).open().unwrap().session();
        for (place, request) in requests(rng).into_iter().enumerate() {
            if wanted.is_some() || place % 2 == seed / 2 {
                assert_agree(&cluster, &alone, request);
            }
        }
    }
}

/// Lines of CSV, each with the node that holds it.
type Rows = Vec<(usize, String)>;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// The split is by chance, by time, or so uneven that a node may have nothing.
fn sales(rng: &mut Rng, nodes: usize) -> Rows {
    let (split, count) = (rng.u8(..3), pick(rng, &[12, 60, 150]));
    let row = |id| {
        let month = pick(rng, &[0, 1, 2, 4, 5, 9, 12, 13, 16]);
        let cells = [
            format!("{}-{:02}-{:02}", 2025 + month / 12, month % 12 + 1, rng.u8(1..29)),
            rng.u8(1..7).to_string(),
            pick(rng, &["elm", "Oak", "d'Or", "ärt", "zinc"]).into(),
            rng.u8(..5).to_string(),
            rng.i8(-2..10).to_string(),
            format!("{}.{}", rng.i8(-3..9), pick(rng, &["00", "05", "99"])),
            (f64::from(rng.i8(..)) / 8.0).to_string(),
            rng.bool().to_string(),
        ];
        let cells = cells.map(|cell| if rng.u8(..10) == 0 { String::new() } else { cell });
        let share = [rng.f64(), f64::from(month) / 17.0, rng.f64().powi(30)][usize::from(split)];
        ((share * nodes as f64) as usize, format!("{id},{}", cells.join(",")))
    };
    (0..count).map(row).collect()
}

/// The latest slice is on one node alone.
fn stock(rng: &mut Rng, nodes: usize) -> Rows {
    let row = |place| {
        let (item, depot) = (pick(rng, &["elm", "Oak", "tin", ""]), pick(rng, &["north", "south"]));
        let node = if place % 3 == 2 { nodes - 1 } else { rng.usize(..nodes) };
        (node, format!("2026-0{}-01,{item},{depot},{}", place % 3 + 1, rng.u8(..)))
    };
    (0..12).map(row).collect()
}

/// The model of one node's share, or of everything.
fn write_model(files: &Files, node: Option<usize>, sales: &Rows, stock: &Rows) -> PathBuf {
    let write = |name: &str, text: &str| files.write(&format!("{}/{name}", node.map_or(0, |node| node + 1)), text);
    let share = |header: &str, rows: &Rows| {
        let held = rows.iter().filter(|row| node.is_none_or(|node| node == row.0));
        held.fold(format!("{header}\n"), |text, row| text + &row.1 + "\n")
    };
    write("sales.csv", &share("id,sold_on,store,item,grade,units,price,weight,gift", sales));
    write("stock.csv", &share("counted_on,item,depot,sacks", stock));
    write("stores.csv", "store,country,town\n0,IT,Bari\n1,PT,Faro\n2,PT,Porto\n3,ES,Vigo\n4,ES,\n5,FR,Lyon\n");
    write("targets.csv", "yr,land,amount\n2025,PT,10\n2026,PT,20\n2026,ES,40\n2027,DE,80\n");
    write("model.toml", SHARED)
}

fn requests(rng: &mut Rng) -> Vec<Json> {
    let query = |rng: &mut Rng, cube: &str, by: &[&str], measures: &[&str]| json!({"op": "query", "cube": cube, "by": by, "measures": measures, "subtotals": rng.bool()});
    let mut requests = Vec::new();
    for measures in AGGREGATES {
        let by = pick(rng, BY);
        requests.push(query(rng, "sales", by, measures));
    }
    for (level, call) in CALLS {
        requests.push(query(rng, "sales", &[level], &[&format!("{call} as moved")]));
    }
    requests.iter_mut().for_each(|request| request["where"] = pick(rng, WHERE).into());
    requests.extend(STATEMENTS.iter().map(|text| json!({"op": "sql", "text": text})));
    for request in requests.iter_mut().filter(|request| request["measures"][0] != "goal") {
        if rng.u8(..4) == 0 {
            request["role"] = "iberia".into();
        }
    }
    requests.extend([
        query(rng, "stock", &["item"], &["on_hand"]),
        query(rng, "stock", &["counted_on", "depot"], &["on_hand", "shift(on_hand, counted_on, -1) as before"]),
        query(rng, "trade", &["item"], &["sold", "on_hand", "cover"]),
        query(rng, "trade", &["country", "depot"], &["sold", "on_hand"]),
        json!({"op": "query", "cube": "sales", "by": ["town", "item"], "measures": ["sold"],
            "having": "count(*) > 1", "order_by": ["sold desc"], "offset": 1, "top": 4}),
    ]);
    requests
}

/// Both give the same answer at the tightest limits that one engine passes, and fail alike just below each.
fn assert_agree(cluster: &Session, alone: &Session, mut request: Json) {
    let wanted = ask(alone, &request);
    let retrievals = wanted["stats"]["retrievals"].as_array().unwrap_or_else(|| panic!("{request}\n{wanted}"));
    let sizes = || retrievals.iter().map(|retrieval| retrieval["locations"].as_u64().unwrap());
    let (largest, all) = (sizes().max().unwrap_or(0), sizes().sum::<u64>());

    request["context"] = json!({"intermediate_limit": largest, "transient_limit": all});
    let got = ask(cluster, &request);
    for part in ["/columns", "/rows", "/total_rows", "/stats/retrievals"] {
        let agree = got.pointer(part).is_some_and(|got| same(got, wanted.pointer(part).unwrap()));
        assert!(agree, "{request}\nwanted {wanted}\n   got {got}");
    }
    for (limit, size) in [("intermediate", largest), ("transient", all)].into_iter().filter(|_| largest > 0) {
        request["context"] = json!({format!("{limit}_limit"): size - 1});
        let error = ask(cluster, &request)["error"].take();
        assert!(
            error["limit"] == limit && error["max"] == size - 1 && error["set_by"] == "query",
            "{request}\n{error}"
        );
    }
}

/// Floats may differ in their last digits.
fn same(got: &Json, wanted: &Json) -> bool {
    match (got, wanted) {
        (Json::Array(got), Json::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, wanted)| same(got, wanted))
        }
        _ => {
            got == wanted || got.as_f64().zip(wanted.as_f64()).is_some_and(|(got, wanted)| (got - wanted).abs() < 1e-9)
        }
    }
}
