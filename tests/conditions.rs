//! Simplifying an expression changes no answer: not for casts, nulls, odd floats, far dates or deep nesting.

use std::sync::LazyLock;

use crate::check::{Fixture, total};
use crate::input_sizes::nested;

static FACTS: LazyLock<Fixture> = LazyLock::new(|| {
    Fixture::flat(
        "d = 'decimal(8,2)', f = 'float', ts = 'timestamp', dt = 'date'",
        "bit, i, d,    f,   s, ts,                  dt,         blank
         1,   1, 1.10, 0,   a, 2026-01-01 00:00:00, 2026-01-01,
         2,   2, 2.24, -7,  b, 2026-06-01 12:00:00, 2026-06-01,
         4,   3, 2.00, inf, c, 9000-01-01 00:00:00, 9000-01-01,
         8,    ,     ,    ,  ,                    ,           ,",
    )
});

/// Each condition is true of the rows whose bits add up to its number, as a filter and as a value.
#[track_caller]
fn check(cases: &[(&str, i64)]) {
    for (condition, bits) in cases {
        println!("{condition}");
        let answer = format!("it \n {bits}");
        FACTS.check(total(["coalesce(sum(bit), 0) as it"]).filter(*condition), &answer);
        FACTS.check(total([&format!("sum(case when {condition} then bit else 0 end) as it")]), &answer);
    }
}

#[test]
fn a_cast_that_loses_digits_is_kept() {
    check(&[
        ("cast(d as int) = 2", 6),
        ("cast(d as int) > 1", 6),
        ("cast(d as decimal(8,0)) in (1, 2)", 7),
        ("cast(ts as date) = '2026-06-01'", 2),
        ("2 < d", 2),
        ("d >= 2.235", 2),
        ("i = 2.5::decimal(2,1)", 0),
        ("dt >= '2026-06-01 00:00:01'", 4),
    ]);
}

#[test]
fn null_is_neither_true_nor_false() {
    check(&[
        ("s not in ('a', 'x') or s not in ('b', 'p')", 7),
        ("not (i in (1, 2) and i in (3, 4))", 7),
        ("not (s ~ '.*')", 0),
        ("power(i, 0) = 1", 7),
        ("i = i", 7),
        ("not (i = 1 or i = null)", 0),
        ("i = 1 or 3 = i or false", 5),
        ("i not between 2 and null", 1),
        ("(null = null) is null and -null is null", 15),
    ]);
}

#[test]
fn a_type_may_hang_on_a_constant() {
    check(&[("round(d, 1) in (1.1, 2.2)", 3), ("round(d, 1) = d", 5), ("greatest(round(d, 2 - 1), d) = 2.24", 2)]);
    FACTS.check(total(["round(sum(d), 1) + 1 as it"]).having("round(sum(d), 1) > 5.25"), "it \n 6.3");
}

#[test]
fn timestamps_reach_from_year_1_to_9999() {
    check(&[
        ("ts between '2026-02-01' and '9999-12-31'", 6),
        ("ts > '0001-01-01'", 7),
        ("ts < date '9999-12-31'", 7),
        ("dt < timestamp '9999-12-31 00:00:00'", 7),
        ("ts in ('9000-01-01', '2026-01-01')", 5),
        ("ts = dt", 5),
        ("ts > now() + interval '1000 years'", 4),
        ("coalesce(ts, date '9999-12-31') > '8000-01-01'", 12),
        ("extract(year from ts) = 9000", 4),
    ]);
}

#[test]
fn computed_floats_compare_as_stored_ones_do() {
    check(&[
        ("-f in (0, 7)", 3),
        ("f - f < 0", 0),
        ("f - f > 0", 4),
        ("f in (-0.0, 1, 2, 3)", 1),
        ("least(f - f, 1) = 1", 12),
    ]);
}

#[test]
fn nesting_does_not_multiply_the_work() {
    for (condition, bits) in [
        (nested("coalesce(", "i", ", 9)", 126) + " > 2", 12),
        (nested("nvl(i, ", "9", ")", 40) + " > 2", 12),
        (nested("(", "i > 1", " between true and true)", 60), 6),
    ] {
        let cells = FACTS.engine().session().execute(&total(["sum(bit) as it"]).filter(&*condition)).unwrap();
        assert_eq!(cells.get(&[], "it"), Some(bits.into()), "{condition}");
    }
}

#[test]
fn a_column_without_values_says_why_it_is_text() {
    FACTS.check_error(total(["sum(blank)"]), "query", &["`facts.blank` has no values", "`types`"]);
    FACTS.check(total(["sum(null) as a", "avg(null) as b", "count(null) as c"]), "a, b, c \n null, null, 0");
}
