//! The filter helpers carry values as values, and treat null as a member.

use ashlar_cube::{Filter, Value, column, level};

use crate::check::total;
use crate::rides::RIDES;

/// The filter keeps rides of so many minutes, and its negation keeps all the others.
#[track_caller]
fn check(filter: impl Into<Filter>, minutes: i64) {
    let (filter, query) = (filter.into(), total(["coalesce(ridden, 0) as kept"]));
    RIDES.check(query.clone().filter(filter.clone()), &format!("kept \n {minutes}"));
    RIDES.check(query.filter(!filter), &format!("kept \n {}", 63 - minutes));
}

#[test]
fn null_is_a_member_like_any_other() {
    check(level("pass").eq("annual"), 21);
    check(level("pass").ne("annual"), 42);
    check(level("pass").is_null(), 32);
    check(level("pass").ne(None::<&str>), 31);
    check(level("pass").is_in([Some("single"), None]), 42);
    check(level("pass").is_in(Vec::<Value>::new()), 0);
}

#[test]
fn null_is_neither_below_nor_above_a_value() {
    check(column("stops").lt(2), 6);
    check(column("stops").le(2), 7);
    check(column("stops").gt(2), 24);
    check(column("stops").between(1, 2), 5);
    check(column("stops").ge(Value::Null), 0);
}

#[test]
fn sql_text_keeps_sqls_own_nulls() {
    check("pass <> 'annual'", 10);
    check("not (stops > 2)", 7);
    check("stops not in (4, null)", 0);
}

#[test]
fn helpers_and_text_combine() {
    check(level("city").eq("Oslo").or(level("pass").is_null()).and("year = 2024 -- this year"), 36);
    RIDES.check(
        total(["ridden"]).filter(level("year").eq(2024)).filter("minutes > $least or id = 1").param("least", 8),
        "ridden \n 48",
    );
}

#[test]
fn a_value_or_a_name_is_never_read_as_sql() {
    check(column("rider").eq("O'Dea"), 8);
    check(column("rider").eq("Bo' or '' = '"), 0);
    RIDES.check_error(total(["trips"]).filter(column("id\" > 0 or \"id").eq(1)), "query", &[]);
}

#[test]
fn a_value_is_read_as_its_subjects_type() {
    check(column("taken_on").ge("2024-07-01"), 48);
    check(column("taken_on").eq(Value::Date(19_905)), 16);
    check(column("minutes").gt(15.5), 48);
    check(level("year").lt(i64::MAX), 63);
}

#[test]
fn a_subject_may_be_qualified() {
    check(level("map.district").eq("Sentrum"), 27);
    check(level("time.calendar.month").is_in([3, 11]), 15);
    check(column("docks.dock").eq(3), 24);
}
