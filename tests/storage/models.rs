//! Stored rows under a model that has changed.

use super::*;

const TYPES: &str = r#"id = "int", item = "text", qty = "int", big = "int", memo = "text""#;
const KEY: &str = r#"key = ["id"]"#;

fn model(types: &str, rest: &str) -> String {
    format!("[cubes.stock]\n[tables.stock]\ntypes = {{ {types} }}\n{rest}")
}

/// Two live rows in two segments, and a removed one that would fit hardly any model.
fn stocked() -> Folder {
    let folder = Folder::new(&model(TYPES, &format!("{KEY}\ncolumns.worth = 'qty * 2'")), &[]);
    let engine = stored(&folder).open().unwrap();
    let first = json!([{"id": 1, "item": "nut", "qty": 5, "big": 9007199254740993_i64}, {"id": 9, "memo": "old"}]);
    let second = json!([{"id": 2, "item": "nut", "qty": 6}]);
    commit(
        &engine,
        json!([{"append": "stock", "rows": first}, {"append": "stock", "rows": second}, {"delete": "stock", "where": "id = 9"}]),
    );
    folder
}

#[test]
fn changes_that_lose_nothing_fit() {
    let reordered = r#"volts = "int", QTY = "int", big = "int", Item = "text", id = "int""#;
    let widened = r#"id = "int", item = "text", qty = "float", big = "decimal(30,2)", memo = "date""#;
    for (model, columns, expected) in [
        (model(reordered, KEY), "id item qty volts", json!([[1, "nut", 5, null, 1], [2, "nut", 6, null, 1]])),
        (model(widened, KEY), "qty memo", json!([[5.0, null, 1], [6.0, null, 1]])),
        (
            model(TYPES, "columns = { worth = 'qty * 3', next = 'worth + 1' }"),
            "worth next",
            json!([[15, 16, 1], [18, 19, 1]]),
        ),
        (model(TYPES, "key = ['qty']"), "qty", json!([[5, 1], [6, 1]])),
    ] {
        let folder = stocked();
        for _ in 0..2 {
            let engine = with_model(&folder, &model).open().unwrap();
            assert_eq!((engine.metrics().version, &rows(&engine, "stock", columns)), (3, &expected), "{model}");
        }
    }
}

#[test]
fn other_changes_are_refused_and_touch_nothing() {
    let folder = stocked();
    let before = files(&folder);
    let join = "[tables.items]\ntypes.item = 'text'\nkey = ['item']\n\
                [cubes.joined]\nfacts = 'stock'\njoins = [{ table = 'items', on = ['item'], required = true }]";
    for (model, words) in [
        (model(&TYPES.replace(r#"item = "text""#, r#"item = "int""#), KEY), ["`item`", "text"]),
        (model(&TYPES.replace(r#"big = "int""#, r#"big = "float""#), KEY), ["`big`", "float"]),
        (model(&TYPES.replace("qty", "quantity"), KEY), ["`qty`", "drops"]),
        (model(TYPES, "key = ['item']"), ["tables.stock.key", "item = nut"]),
        (model(TYPES, "key = ['big']"), ["tables.stock.key", "null"]),
        (model(TYPES, join), ["cubes.joined", "`items`"]),
    ] {
        assert_error(&refusal(with_model(&folder, &model)), "model", &words);
        assert!(files(&folder) == before, "{model}");
    }
}

#[test]
fn a_table_that_the_model_lacks_lies_dormant() {
    let folder = Folder::new(MODEL, &[]);
    commit(&stored(&folder).open().unwrap(), json!([long_row(1)]));
    commit(
        &with_model(&folder, &MODEL.replace("stock", "other")).open().unwrap(),
        json!([{"append": "other", "rows": [{"id": 2}]}]),
    );
    assert_eq!(rows(&with_model(&folder, MODEL).open().unwrap(), "stock", "id"), json!([[1, 1]]));
}

#[test]
fn rows_of_files_that_changed_need_not_fit() {
    let model = "[cubes.stock]\n[tables.stock]\nsource = 'stock.csv'\n";
    let folder = Folder::new(model, &[("stock.csv", "item,qty,shelf\nnut,5,top")]);
    commit(&stored(&folder).open().unwrap(), json!([{"append": "stock", "rows": [{"item": "pin"}]}]));
    fs::write(folder.path("stock.csv"), "item,qty\nnut,few\nbolt,many\n").unwrap();
    let expected = json!([["bolt", "many", 1], ["nut", "few", 1], ["pin", null, 1]]);
    assert_eq!(rows(&stored(&folder).open().unwrap(), "stock", "item qty"), expected);

    let engine = with_model(&folder, &format!("{model}skip_last = 1")).open().unwrap();
    assert_eq!(rows(&engine, "stock", "item"), json!([["nut", 1], ["pin", 1]]));
}

#[test]
fn types_are_inferred_again_only_if_the_files_or_their_settings_change() {
    let model = "[cubes.stock]\n[tables.stock]\nsource = 'stock.csv'\n";
    let folder = Folder::new(model, &[("stock.csv", "due,qty\n31/01/2026,0.5")]);
    let write = |rows: &str| fs::write(folder.path("stock.csv"), format!("due,qty\n{rows}\n")).unwrap();
    let reopened = |model: &str| rows(&with_model(&folder, model).open().unwrap(), "stock", "due qty");

    // On its own, this file has an int and a date that can be read in two ways.
    let engine = stored(&folder).open().unwrap();
    write("02/03/2026,1");
    engine.session().sync().unwrap();
    drop(engine);
    let engine = stored(&folder).open().unwrap();
    write("04/05/2026,2");
    engine.session().sync().unwrap();
    drop(engine);
    assert_eq!(reopened(model), json!([["2026-05-04", 2.0, 1]]));

    write("2026-05-04,3");
    assert_eq!(reopened(model), json!([["2026-05-04", 3, 1]]));
    assert_eq!(reopened(&format!("{model}types.qty = 'float'")), json!([["2026-05-04", 3.0, 1]]));
    assert_eq!(reopened(model), json!([["2026-05-04", 3, 1]]));
}
