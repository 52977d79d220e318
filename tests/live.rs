//! A model whose data changes: each commit and each `sync` goes to every engine of a [`Fixture`].

use std::fs;
use std::ops::Deref;

use ashlar_cube::{GetAggregatesQuery, Session};
use serde_json::{Value as Json, json};

use crate::check::{Fixture, Folder};

pub struct Live {
    fixture: Fixture,
    pub folder: Folder,
}

impl Deref for Live {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl Live {
    pub fn new(model: &str, files: &[(&str, &str)]) -> Self {
        let folder = Folder::new(model, files);
        Self { fixture: Fixture::built(|| folder.builder()), folder }
    }

    /// Three orders in two stores, in the cube `sales`. `more` is further keys of the cube.
    pub fn shop(more: &str) -> Self {
        let model = format!(
            "tables.orders = {{ source = 'orders.csv', key = ['id'], time = 'day', columns.twice = 'units * 2' }}
             tables.stores = {{ source = 'stores.csv', key = ['store'] }}
             tables.notes.types = {{ note = 'text' }}
             [cubes.sales]
             facts = 'orders'
             joins = [{{ table = 'stores', on = ['store'] }}]
             dimensions.place.geography.levels = ['country', 'city']
             measures.sold = 'sum(units)'
             {more}"
        );
        let orders = "id, store, day,        units
                      1,  1,     2026-01-01, 10
                      2,  1,     2026-01-02, 20
                      3,  2,     2026-01-03, 40";
        let stores = "store, country, city
                      1,     PT,      Porto
                      2,     FR,      Lyon";
        Self::new(&model, &[("orders.csv", orders), ("stores.csv", stores)])
    }

    /// Every engine takes the commit.
    #[track_caller]
    pub fn commit(&self, changes: Json) {
        for mut session in self.sessions() {
            commit(&mut session, &changes);
        }
    }

    /// Every engine is at `version` after a `sync`.
    #[track_caller]
    pub fn sync(&self, version: u64) {
        for session in self.sessions() {
            assert_eq!(session.sync().unwrap(), version);
        }
    }

    /// Every engine refuses the commit with an error of this kind, whose message has all of `words`.
    #[track_caller]
    pub fn refuse(&self, changes: Json, kind: &str, words: &[&str]) {
        self.refuse_request(json!({"op": "commit", "changes": changes}), kind, words);
    }

    /// The same for any request. It makes no version, and no subscriber hears of it.
    #[track_caller]
    pub fn refuse_request(&self, request: Json, kind: &str, words: &[&str]) {
        for mut session in self.sessions() {
            let (version, commits) = (session.engine().metrics().version, session.engine().subscribe());
            let answer = answer(&mut session, &request);
            assert_eq!(answer["error"]["kind"], kind, "{answer}");
            let message = answer["error"]["message"].as_str().unwrap();
            assert!(words.iter().all(|word| message.contains(word)), "not all of {words:?} are in: {message}");
            assert_eq!((session.engine().metrics().version, commits.try_recv().ok()), (version, None));
        }
    }

    /// Every engine gives this table, both before and after it has merged its segments.
    #[track_caller]
    pub fn check_across_merge(&self, query: GetAggregatesQuery, answer: &str) {
        self.check(query.clone(), answer);
        self.sessions().for_each(|session| session.engine().compact().unwrap());
        self.check(query, answer);
    }

    /// Gives a file exactly this text.
    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path(name), text).unwrap();
    }
}

pub fn answer(session: &mut Session, request: &Json) -> Json {
    let mut line = Vec::new();
    session.answer(&request.to_string(), &mut line).unwrap();
    serde_json::from_slice(&line).unwrap()
}

/// Commits in one session, and returns the version.
#[track_caller]
pub fn commit(session: &mut Session, changes: &Json) -> u64 {
    let answer = answer(session, &json!({"op": "commit", "changes": changes}));
    answer["version"].as_u64().unwrap_or_else(|| panic!("{answer}"))
}
