//! Reading a result: look-up by location, counts and display.

use ashlar_cube::Value;

use crate::check::{Fixture, by};
use crate::rides::RIDES;

#[test]
fn get_finds_a_cell_by_its_members_in_any_order() {
    for session in RIDES.sessions() {
        let cells = session.execute(&by(["year", "city"]).measures(["ridden", "typical"])).unwrap();
        let (oslo, bergen, year) = (("city", "Oslo".into()), ("CITY", "Bergen".into()), ("year", 2023.into()));
        assert_eq!(cells.get(&[year.clone(), oslo.clone()], "ridden"), Some(Value::Int(3)));
        assert_eq!(cells.get(&[oslo.clone(), year.clone()], "Typical"), Some(Value::Float(1.5)));
        assert_eq!(cells.get(&[bergen, ("year", 2024.into())], "ridden"), Some(Value::Int(56)));

        assert_eq!(cells.get(&[year.clone(), ("city", "Bergen".into())], "ridden"), None, "no fact is there");
        assert_eq!(cells.get(&[year.clone(), oslo.clone()], "trips"), None, "the measure is not shown");
        assert_eq!(cells.get(&[year, oslo.clone(), ("pass", "annual".into())], "ridden"), None, "nor is the level");
        assert_eq!(cells.get(&[oslo], "ridden"), None, "there are no subtotals");
    }
}

#[test]
fn get_tells_a_total_from_a_null_member_and_a_null_cell_from_none() {
    let query = by(["pass"]).measures(["ridden", "sum(stops) as halts"]).with_subtotals().order_by(["ridden"]);
    for session in RIDES.sessions() {
        let cells = session.execute(&query).unwrap();
        assert_eq!(cells.get(&[], "ridden"), Some(Value::Int(63)));
        assert_eq!(cells.get(&[("pass", Value::Null)], "ridden"), Some(Value::Int(32)));
        assert_eq!(cells.get(&[("pass", Value::Null)], "halts"), Some(Value::Null));
    }
}

#[test]
fn get_reads_text_as_a_date() {
    let cells = RIDES.engine().session().execute(&by(["taken_on"]).measures(["ridden"])).unwrap();
    assert_eq!(cells.get(&[("taken_on", "2024-07-01".into())], "ridden"), Some(Value::Int(16)));
    assert_eq!(cells.get(&[("taken_on", Value::Date(19_905))], "ridden"), Some(Value::Int(16)));
}

#[test]
fn total_rows_counts_after_having_and_before_offset_and_top() {
    for session in RIDES.sessions() {
        let cells = session.execute(&by(["id"]).having("ridden > 1").offset(1).top(2)).unwrap();
        assert_eq!((cells.row_count(), cells.total_rows(), cells.stats().locations), (2, 5, 6));
        assert_eq!(cells.stats().rows_scanned, Some(6));
    }
}

#[test]
fn display_gives_the_header_and_each_row_a_line() {
    let shown = RIDES.engine().session().execute(&by(["city"]).measures(["ridden"])).unwrap().to_string();
    for [left, right] in [["city", "ridden"], ["Bergen", "56"], ["Oslo", "7"]] {
        assert!(shown.lines().any(|line| line.contains(left) && line.contains(right)), "{shown}");
    }
}

#[test]
fn a_pivot_keeps_members_in_their_own_order() {
    let model = "tables.t.source = 't.csv'
                 cubes.t.dimensions.time.h.levels = ['year', { name = 'month', from = 'name', sort_by = 'n' }]
                 cubes.t.dimensions.flat.months.levels = [{ name = 'm', from = 'name', sort_by = 'n' }]";
    let rows = "year, name, n, v \n 1, Feb, 2, 6 \n 1, Apr, 4, 2 \n 2, Jan, 1, 9 \n 2, Mar, 3, 1";
    let cases = [
        (by(["year", "m"]), "m", "year,Jan,Feb,Mar,Apr\n1,,6,,2\n2,9,,1,\n"),
        (by(["year", "m"]).order_by(["s"]), "m", "year,Jan,Feb,Mar,Apr\n2,9,,1,\n1,,6,,2\n"),
        (by(["month"]), "year", "month,1,2\nJan,,9\nFeb,6,\nMar,,1\nApr,2,\n"),
    ];
    for session in Fixture::new(model, &[("t.csv", rows)]).sessions() {
        for (query, level, answer) in &cases {
            let (cells, mut csv) = (session.execute(&query.clone().measures(["sum(v) as s"])).unwrap(), Vec::new());
            cells.pivot(level).unwrap().write_csv(&mut csv).unwrap();
            assert_eq!(String::from_utf8(csv).unwrap(), *answer);
        }
    }
}
