//! Joins are many-to-one: they never drop a fact, and never repeat one.

use crate::check::{Fixture, Folder, assert_error, by, refusal, total};
use crate::rides::{FILES, MODEL, RIDES};

const LIBRARY: &str = "
    tables.loans.source = 'loans.csv'
    tables.books = { source = 'books.csv', key = ['isbn'] }
    tables.shelves = { source = 'shelves.csv', key = ['shelf'] }
    [cubes.loans]
    joins = [{ table = 'books', on = ['isbn'] }, { table = 'shelves', on = ['books.shelf'] }]
    dimensions.stock.catalogue.levels = ['genre', 'title']";

const LIBRARY_FILES: &[(&str, &str)] = &[
    ("loans.csv", "isbn, days \n b1, 1 \n b2, 2 \n b1, 4 \n b3, 8 \n lost, 16 \n , 32"),
    ("books.csv", "isbn, title, shelf, pages \n b1, Emma, 1, 400 \n b2, Dune, 2, 600 \n b3, Odes, 9, 50"),
    ("shelves.csv", "shelf, genre \n 1, classic \n 2, space \n 3, travel"),
];

#[test]
fn a_fact_without_a_match_stays_with_nulls_from_there_on() {
    let library = Fixture::new(LIBRARY, LIBRARY_FILES);
    library.check(
        by(["title"]).measures(["sum(days) as lent"]),
        "genre,   title, lent
         classic, Emma,  5
         space,   Dune,  2
         null,    Odes,  8
         null,    null,  48",
    );
    library.check(total(["sum(days) as lent"]).filter("genre is null"), "lent \n 56");
    library.check(total(["sum(days) as lent"]).filter("coalesce(pages, 0) < 100"), "lent \n 56");
    library.check(
        total(["count(isbn) as noted", "count(books.isbn) as known", "sum(pages) as read"]),
        "noted, known, read
         5,     4,     1450",
    );
    let joins = &library.engine().describe().unwrap().cubes[0].joins;
    assert_eq!(joins.iter().map(|join| join.unmatched_facts).collect::<Vec<_>>(), [2, 3]);
}

#[test]
fn a_required_join_refuses_an_unmatched_fact_but_not_an_unused_row() {
    let strict = LIBRARY.replace("on = ['isbn']", "on = ['isbn'], required = true");
    assert_error(&refusal(Folder::new(&strict, LIBRARY_FILES).builder()), "data", &["books"]);

    let strict = MODEL.replace(r#"on = ["dock"]"#, "on = ['dock'], required = true");
    Fixture::new(&strict, FILES).check(total(["ridden"]), "ridden \n 63");
}

#[test]
fn a_repeated_or_null_key_is_refused() {
    let with_shelves = |rows| Folder::new(LIBRARY, &[LIBRARY_FILES[0], LIBRARY_FILES[1], ("shelves.csv", rows)]);
    let repeated = with_shelves("shelf, genre \n 731, classic \n 2, space \n 731, travel");
    assert_error(&refusal(repeated.builder()), "data", &["shelves", "731"]);
    let null = with_shelves("shelf, genre \n 1, classic \n , space");
    assert_error(&refusal(null.builder()), "data", &["shelves", "shelf"]);
}

#[test]
fn a_table_without_a_key_cannot_be_joined() {
    let keyless = Folder::new(&LIBRARY.replace(", key = ['shelf']", ""), LIBRARY_FILES);
    assert_error(&refusal(keyless.builder()), "model", &["shelves", "key"]);
}

#[test]
fn a_key_of_two_columns_matches_on_both() {
    let tickets = Fixture::new(
        "tables.tickets.source = 'tickets.csv'
         tables.seats = { source = 'seats.csv', key = ['coach', 'seat'] }
         cubes.tickets.joins = [{ table = 'seats', on = ['car', 'place'] }]",
        &[
            ("tickets.csv", "car, place, fare \n A, 1, 1 \n A, 2, 2 \n B, 1, 4 \n B, 2, 8 \n A, , 16"),
            ("seats.csv", "coach, seat, side \n A, 1, window \n A, 2, aisle \n B, 1, aisle"),
        ],
    );
    tickets.check(by(["side"]).measures(["sum(fare) as paid"]), "side, paid \n aisle, 6 \n window, 1 \n null, 24");
}

#[test]
fn a_table_joined_twice_needs_its_alias() {
    let games = Fixture::new(
        "tables.games.source = 'games.csv'
         tables.clubs = { source = 'clubs.csv', key = ['club'] }
         [cubes.games]
         joins = [{ table = 'clubs', on = ['home'], as = 'host' }, { table = 'clubs', on = ['away'], as = 'guest' }]
         dimensions.venue.venue.levels = [{ name = 'played_in', from = 'host.town' }]",
        &[
            ("games.csv", "home, away, goals \n a, b, 1 \n b, c, 2 \n c, a, 4"),
            ("clubs.csv", "club, town \n a, Leeds \n b, Leeds \n c, York"),
        ],
    );
    let goals = || by(["played_in"]).measures(["sum(goals) as scored"]);
    games.check(goals().filter("host.town <> guest.town"), "played_in, scored \n Leeds, 2 \n York, 4");
    games.check_error(goals().filter("town = 'York'"), "query", &["host.town", "guest.town"]);
}

#[test]
fn a_condition_may_span_the_facts_and_a_joined_table() {
    RIDES.check(total(["ridden"]).filter("stops > docks.dock or area = 'Fana'"), "ridden \n 57");
}
