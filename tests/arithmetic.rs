//! Integers and decimals are exact or fail, and division is true division.

use std::sync::LazyLock;

use crate::check::{Fixture, Folder, by, refusal, total};
use crate::rides::RIDES;

/// The integers' two ends.
static ENDS: LazyLock<Fixture> = LazyLock::new(|| {
    Fixture::flat(
        "",
        "side, n
         top,  9223372036854775807
         top,  9223372036854775807
         low,  -9223372036854775808
         low,  -9223372036854775808
         mid,  5",
    )
});

#[test]
fn a_sum_fails_only_if_its_final_value_does_not_fit() {
    ENDS.check(total(["sum(n) as net"]), "net \n 3");
    ENDS.check(total(["sum(distinct n) as net"]), "net \n 4");
    ENDS.check_error(by(["side"]).measures(["sum(n) as net"]), "overflow", &[]);
    ENDS.check_error(total(["sum(n) as net"]).filter("n < 0"), "overflow", &[]);
    ENDS.check_error(total(["sum(distinct n) as net"]).filter("n > 0"), "overflow", &[]);
}

#[test]
fn a_mean_or_a_median_never_overflows() {
    ENDS.check(
        total(["avg(n) as mean", "median(n) as middle"]).filter("side = 'top'"),
        "mean,             middle
         9.22337203685e18, 9.22337203685e18",
    );
}

#[test]
fn nothing_wraps_in_a_row_or_a_cell_or_a_filter() {
    for measure in ["max(n + 1)", "min(n - 1)", "count(n * 2)", "max(-n)", "max(n) - min(n)", "-min(n)", "max(n) * 2"] {
        ENDS.check_error(total([&format!("{measure} as it")]), "overflow", &[]);
    }
    ENDS.check_error(total(["count(*) as it"]).filter("n * n > 0"), "overflow", &[]);
    ENDS.check(total(["max(n) + min(n) as it", "max(n) - 1 as less"]), "it, less \n -1, 9223372036854775806");
}

#[test]
fn nothing_wraps_in_a_constant() {
    for constant in ["9223372036854775807 + 1", "-9223372036854775807 - 2", "4294967296 * 4294967296"] {
        RIDES.check_error(total([&format!("trips + ({constant}) as it")]), "overflow", &[]);
        RIDES.check_error(total([&format!("max({constant}) as it")]), "overflow", &[]);
        RIDES.check_error(total(["trips"]).filter(format!("minutes > {constant}")), "overflow", &[]);
    }
    RIDES.check_error(total(["$big * $big as it"]).param("big", i64::MAX), "overflow", &[]);
}

#[test]
fn a_shift_or_a_number_of_days_never_wraps() {
    RIDES.check(
        total(["max(id << 2) as a", "-1 << 63 as b", "0 << 99 as c", "-7 >> 1 as d", "8 >> 65 as e", "6 & 3 as f"]),
        "a, b, c, d, e, f \n 24, -9223372036854775808, 0, -4, 0, 2",
    );
    for measure in ["max(id << 62)", "1 << 64", "max(taken_on + 9223372036854775807 * (id % 2))"] {
        RIDES.check_error(total([&format!("{measure} as it")]), "overflow", &[]);
    }
    for measure in ["8 >> -1", "1.5 << 2", "1.5 & 1"] {
        RIDES.check_error(total([&format!("{measure} as it")]), "query", &[]);
    }
    RIDES.check(total(["max(date '2026-01-30' + id) - 1 as it"]), "it \n 2026-02-04");
}

#[test]
fn a_fact_that_is_filtered_out_cannot_overflow() {
    ENDS.check(total(["sum(n * 1000) as it"]).filter("side = 'mid'"), "it \n 5000");
    ENDS.check(total(["sum(case when side = 'mid' then n * 1000 end) as it"]), "it \n 5000");
}

#[test]
fn a_computed_column_that_overflows_stops_the_load() {
    let model = "tables.t = { source = 't.csv', columns.square = 'n * n' }\n[cubes.t]";
    let error = refusal(Folder::new(model, &[("t.csv", "id, n \n 1, 3 \n 2, 4000000000")]).builder());
    assert!(error.to_string().contains("square"), "{error}");
}

#[test]
fn division_gives_floats_and_by_zero_gives_null() {
    RIDES.check(
        by(["id"]).measures(["max(minutes / stops) as inside", "ridden / sum(stops) as outside"]).top(3),
        "id, inside, outside
         1,  0.5,    0.5
         2,  null,   null
         3,  4.0,    4.0",
    );
    RIDES.check(total(["7 / 2 as a", "1 / 0 as b", "ridden / 0.0 as c"]), "a, b, c \n 3.5, null, null");
    RIDES.check(total(["ridden"]).filter("minutes / stops < 1"), "ridden \n 1");
}

#[test]
fn a_remainder_takes_the_dividends_sign_and_by_zero_is_null() {
    RIDES.check(
        total(["count(minutes % stops) as a", "-ridden % 10 as b", "ridden % 0 as c", "5 % 0 as d"]),
        "a, b,  c,    d
         4, -3, null, null",
    );
    ENDS.check(total(["min(n % -1) as it"]), "it \n 0");
}

#[test]
fn casts_are_64_bits_wide() {
    RIDES.check(
        total(["cast(ridden * 100000000 as int) as whole", "cast(ridden + 1000000000 as float) as part"]),
        "whole,      part
         6300000000, 1000000063.0",
    );
}

#[test]
fn decimals_keep_every_place() {
    let accounts = Fixture::flat(
        "amount = 'decimal(24,3)'",
        "account, amount
         big,     123456789012345678901.001
         big,     -123456789012345678900.999
         small,   0.1
         small,   0.2
         small,   712.357
         small,   0.003",
    );
    accounts.check(
        by(["account"]).measures(["sum(amount) as net", "sum(amount * 3 - 1) as more", "max(amount) as most"]),
        "account, net,     more,     most
         big,     0.002,   -1.994,   123456789012345678901.001
         small,   712.660, 2133.980, 712.357",
    );
    accounts.check(
        total(["avg(amount) as mean", "median(amount) as middle", "sum(amount) / 8 as part"])
            .filter("account = 'small'"),
        "mean,    middle, part
         178.165, 0.15,   89.0825",
    );
    accounts.check(total(["sum(amount * amount) as square"]).filter("amount in (0.1, 0.003)"), "square \n 0.010009");
    accounts.check(total(["count(*) as n"]).filter("amount = 712.357"), "n \n 1");
    accounts.check(total(["123456789012345678901 - max(amount) as gap"]), "gap \n -0.001");
    accounts.check_error(total(["max(amount * amount) as square"]), "overflow", &[]);
}

#[test]
fn a_decimal_sum_may_outgrow_its_column_but_not_38_digits() {
    let most = "9".repeat(38);
    let rows = format!("step, small, large \n 1, 9.9, {most} \n 2, 9.9, {most} \n 3, 9.9, -{most}");
    let brim = Fixture::flat("small = 'decimal(2,1)', large = 'decimal(38,0)'", &rows);
    brim.check(total(["sum(small) as a", "sum(large) as b"]), &format!("a, b \n 29.7, {most}"));
    brim.check_error(total(["sum(large) as it"]).filter("step < 3"), "overflow", &[]);
    brim.check_error(total(["max(large) + 1 as it"]), "overflow", &[]);
}
