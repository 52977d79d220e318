//! Rules that classify stored facts, as both change.

use ashlar_cube::Session;

use super::*;
use crate::check::{by, rows, total};
use crate::live::{Live, commit};

const MODEL: &str = "
    [decisions.tariff]
    source = 'tariff.csv'
    inputs = { zone = 'text', kg = 'int' }
    outputs = { Band = 'text', fee = 'int' }
    [tables.parcels]
    source = 'parcels.csv'
    key = ['id']
    columns = { stamp = 'tariff(zone, kg).band', postage = 'tariff(zone, kg).fee', twice = 'postage * 2' }
    [cubes.parcels]
    dimensions.class.bands.levels = [{ name = 'band', from = 'tariff(zone, kg).BAND' }, 'zone']
    dimensions.flat.flat.levels = [{ name = 'flat', from = \"tariff('home', 1).band\" }]
    measures = { paid = 'sum(twice)', due = 'sum(tariff(zone, kg).fee)' }
    rollups = [{ by = ['band'], measures = ['paid'] }, { by = ['id'], measures = ['due'] }]";
const FILES: [(&str, &str); 2] = [
    ("tariff.csv", "zone,kg,band,fee\n-,< 10,light,1\n-,>= 10,heavy,kg"),
    ("parcels.csv", "id,zone,kg\n1,home,2\n2,home,8\n3,moon,30"),
];
const BY_ZONE: &str = "zone,kg,band,fee\nhome,-,near,5\nmoon,-,far,100";
/// Both rules match parcel 3.
const CLASHING: &str = "zone,kg,band,fee\n-,-,any,1\n-,30,odd,2";

#[test]
fn new_rules_reach_levels_columns_measures_and_rollups() {
    let live = Live::new(MODEL, &FILES);
    let check = |bands: &str, due: u32, flat: &str| {
        live.check(by(["band"]).measures(["paid"]), &format!("band,paid\n{bands}"));
        live.check(by(["stamp"]).measures(["paid"]), &format!("stamp,paid\n{bands}"));
        live.check(total(["due"]), &format!("due\n{due}"));
        live.check(by(["flat"]), &format!("flat\n{flat}"));
    };
    check("heavy,60\nlight,4", 32, "light");
    live.commit(json!([{"rules": "tariff", "csv": BY_ZONE}]));
    check("far,200\nnear,20", 110, "near");
    live.commit(json!([{"upsert": "parcels", "rows": [{"id": 1, "zone": "moon", "kg": 1}]}]));
    live.sync(3);
    check("far,400\nnear,10", 205, "near");
}

#[test]
fn only_live_facts_can_break_the_hit_policy() {
    for model in [MODEL.into(), MODEL.replace("tariff(zone, kg).band", "zone").replace("'tariff(zone, kg).fee'", "'1'")]
    {
        let live = Live::new(&model, &FILES);
        live.refuse(json!([{"rules": "tariff", "csv": CLASHING}]), "rules", &["id = 3", "rules 1 and 2", "kg = 30"]);
        live.commit(json!([{"delete": "parcels", "where": "id = 3"}, {"rules": "tariff", "csv": CLASHING}]));
        live.refuse(json!([{"append": "parcels", "rows": [{"id": 4, "kg": 30}]}]), "rules", &["rules 1 and 2"]);
        live.check_across_merge(by(["band"]).measures(["paid"]), "band,paid\nany,4");
    }
}

#[test]
fn a_sync_holds_new_rules_only_to_the_rows_that_it_leaves() {
    let live = Live::new(MODEL, &FILES);
    live.write("tariff.csv", &format!("{}\r\n", FILES[0].1));
    live.sync(1);
    live.write("tariff.csv", CLASHING);
    live.refuse_request(json!({"op": "sync"}), "rules", &["rules 1 and 2"]);
    live.write("parcels.csv", "id,zone,kg\n7,home,3");
    live.sync(2);
    live.check(by(["stamp"]).measures(["paid"]), "stamp,paid\nany,2");
}

#[test]
fn new_rules_must_keep_a_computed_key_unique() {
    let live = Live::new(
        &MODEL.replace("['id']\n", "['stamp', 'postage', 'zone']\n").replace("Band = 'text'", "band = 'text'"),
        &[(FILES[0].0, "zone,kg,band,fee\n-,-,any,kg"), FILES[1]],
    );
    live.refuse(json!([{"rules": "tariff", "csv": BY_ZONE}]), "data", &["two rows"]);
    live.commit(json!([{"rules": "tariff", "csv": "zone,kg,band,fee\n-,-,all,-kg"}]));
    live.commit(json!([{"upsert": "parcels", "rows": [{"id": 9, "zone": "home", "kg": 2}]}]));
    live.check(by(["id"]), "id\n2\n3\n9");
}

/// The version, and the bands as the level and the stored column have them.
fn state(session: &Session) -> (u64, String) {
    let cells = session.execute(&by(["band", "stamp"])).unwrap();
    let names: Vec<_> = rows(&cells).iter().flatten().map(crate::check::text).collect();
    (cells.version(), names.join(" "))
}

#[test]
fn a_pinned_session_keeps_its_rules() {
    let engine = Folder::new(MODEL, &FILES).builder().open().unwrap();
    let mut pinned = engine.session();
    pinned.pin();
    pinned.commit([Change::rules("tariff", BY_ZONE)]).unwrap();
    assert_eq!(state(&engine.session()), (2, "far far near near".into()));
    assert_eq!(state(&pinned), (1, "heavy heavy light light".into()));
}

#[test]
fn committed_rules_outlast_a_restart_until_their_file_changes() {
    let folder = Folder::new(MODEL, &FILES);
    let open = || folder.builder().with_state(folder.path("state")).open().unwrap().session();
    commit(&mut open(), &json!([{"rules": "tariff", "csv": BY_ZONE}]));
    for _ in 0..2 {
        assert_eq!(state(&open()), (2, "far far near near".into()));
    }
    std::fs::write(folder.path("tariff.csv"), "zone,kg,band,fee\n-,-,any,1").unwrap();
    for _ in 0..2 {
        assert_eq!(state(&open()), (3, "any any".into()));
    }
}

#[test]
fn many_facts_are_classified_as_a_case_expression_would() {
    let line = |id: u32| format!("\n{id},{},{}", ["home", "moon", ""][id as usize % 3], id * 7 % 50);
    let parcels = format!("id,zone,kg{}", (0..3000).map(line).collect::<String>());
    let session = Folder::new(MODEL, &[FILES[0], ("parcels.csv", &parcels)]).builder().open().unwrap().session();
    session
        .commit([Change::rules("tariff", "zone,kg,band,fee\nhome,< 20,a,1\nnot(home),-,b,2\nnull,> 9,a,3")])
        .unwrap();
    let band =
        "case when zone = 'home' and kg < 20 or zone is null and kg > 9 then 'a' when zone != 'home' then 'b' end";
    let agree = format!("(band is not distinct from {band}) and (stamp is not distinct from {band})");
    assert_eq!(rows(&session.execute(&total(["count(*) as n"]).filter(agree)).unwrap()), [[3000.into()]]);
}
