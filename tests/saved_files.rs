//! Rules, models and requests as people save them: each reads like the clean one, or the error names a setting that helps.

use std::io::Write;

use ashlar_cube::{Engine, Result};
use flate2::write::GzEncoder;

use crate::check::{Folder, assert_error, table, total};
use crate::sources::merged_workbook;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

/// A text with each line end and in each Unicode encoding.
fn unicode_forms(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let texts = [text.into(), text.trim_end().into(), format!("\u{feff}{windows}"), text.replace('\n', "\r")];
    texts
        .map(String::into_bytes)
        .into_iter()
        .chain([u16::to_le_bytes, u16::to_be_bytes].map(|it| utf16(&windows, it)))
        .collect()
}

fn windows_1252(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

const RULES: &str = "zone,kg,since,fee\nÉvora,[0.5..2.5),>= 2026-01-31,1234.5\n-,> 2.5,< 2026-03-04,0.25\n";
const FEES: &str = "a,b,c,d\n1234.5,null,0.25,null\n";

/// What a rules file makes of rows that lie just inside and just outside those of [`RULES`].
fn fees(file: &str, bytes: &[u8], settings: &str) -> Result<String> {
    let model = format!(
        "[decisions.d]\nsource = '{file}'\ninputs = {{ zone = 'text', kg = 'float', since = 'date' }}\noutputs.fee = 'float'\n{settings}"
    );
    let folder = Folder::new(&model, &[]);
    std::fs::write(folder.path(file), bytes).unwrap();
    let calls = "select d('Évora', 0.5, '2026-01-31') a, d('Évora', 2.5, '2026-01-31') b,
                        d('Faro', 2.6, '2026-03-03') c, d('Faro', 5, '2026-03-04') d";
    Ok(table(&folder.builder().open()?.session().sql(calls)?))
}

fn dated(first: &str, second: &str) -> String {
    RULES.replace("2026-01-31", first).replace("2026-03-04", second)
}

#[test]
fn rules_as_people_save_them_decide_as_the_clean_ones() {
    let semicolons = RULES.replace(',', ";");
    let commas = semicolons.replace(".5", ",5").replace(".25", ",25");
    let texts = [
        RULES.replace(',', "\t"),
        RULES.replace(',', " , "),
        RULES.replace('\n', ",\n,,,,\n\n"),
        RULES.replace("zone,kg", "Zone,KG"),
        RULES.replace("1234.5", "\"1,234.50\""),
        RULES.replace("1234.5", "1 234.5"),
        format!("Tariff,,,\n\n{RULES}"),
        format!("sep=;\n{semicolons}"),
        commas.replace("1234", "1.234"),
        commas.replace(';', "\t"),
        commas,
        dated("31/01/2026", "04/03/2026"),
        dated("1/31/2026", "3/4/2026"),
        dated("31.01.2026", "04.03.2026"),
        dated("31 Jan 2026", "4 Mar 2026"),
        RULES.replace(">= 2026-01-31", "[31.01.2026..01.02.2026]").replace("2026-03-04", "04/03/2026"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(unicode_forms(RULES)).chain([windows_1252(RULES)]) {
        let fees = fees("r.csv", &bytes, "").map_err(|error| error.to_string());
        assert_eq!(fees.as_deref(), Ok(FEES), "{}", bytes.escape_ascii());
    }
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(RULES.as_bytes()).unwrap();
    assert_eq!(fees("R.CSV.GZ", &gzip.finish().unwrap(), "").unwrap(), FEES);
}

#[test]
fn ambiguous_rules_name_the_setting_that_settles_them() {
    let semicolons = RULES.replace(',', ";");
    let doubtful_points =
        semicolons.replace("[0.5", "(0").replace("2.5", "2.500").replace("1234.5", "12345e-1").replace("0.25", "25e-2");
    for (bytes, setting) in [
        (dated("2026-01-31", "04/03/2026").into_bytes(), "day_first = true"),
        (dated("1/31/26", "3/4/26").into(), "day_first = false"),
        (semicolons.replace("> 2.5", "> 2,5").into(), "decimal_comma = true"),
        (RULES.replace("0.25", "\"0,25\"").into(), "decimal_comma = true"),
        (RULES.replace("1234.5", "\"12,345e-1\"").into(), "decimal_comma = false"),
        (doubtful_points.into(), "decimal_comma = false"),
        (RULES.replace(',', "\t").replace("> 2.5", "> 2,5").into(), "decimal_comma = true"),
        (format!("{RULES}Approved in May\n").into(), "skip_last = 1"),
        (format!("Tariff,a,a,a\n{RULES}").into(), "header_line = 2"),
        (utf16(RULES, u16::to_le_bytes)[2..].into(), "encoding = 'utf-16le'"),
    ] {
        assert_error(&fees("r.csv", &bytes, "").unwrap_err(), "rules", &["r.csv", setting.split(' ').next().unwrap()]);
        assert_eq!(fees("r.csv", &bytes, setting).unwrap(), FEES, "{setting}");
    }
    assert_eq!(fees("r.csv", RULES.replace(',', "#").as_bytes(), "separator = '#'").unwrap(), FEES);
    assert_error(
        &fees("r.csv", RULES.as_bytes(), "encoding = 'morse'").unwrap_err(),
        "model",
        &["decisions.d.encoding"],
    );
    let crowded = semicolons.replace("> 2.5", "1,5,2,5");
    assert_error(
        &fees("r.csv", crowded.as_bytes(), "decimal_comma = true").unwrap_err(),
        "rules",
        &["rule 2", "two readings"],
    );
}

#[test]
fn decimal_commas_typed_into_a_workbook_are_no_alternatives() {
    let rows: &[&[&str]] = &[
        &["zone", "kg", "since", "fee"],
        &["Évora", "[0,5..2,5)", "@46053", "1234.5"],
        &["-", "&gt; 2,5", "&lt; 2026-03-04", "0.25"],
    ];
    let file = merged_workbook(&[("Rules", rows)], &[]);
    assert_error(&fees("r.xlsx", &file, "").unwrap_err(), "rules", &["rule 1", "decimal_comma"]);
    assert_eq!(fees("r.xlsx", &file, "decimal_comma = true").unwrap(), FEES);
}

#[test]
fn rows_to_decide_are_not_sent_to_a_setting_that_they_lack() {
    let model = "decisions.d = { inputs.day = 'date', outputs.n = 'int' }";
    let folder = Folder::new(model, &[("rows.csv", "day \n 03/04/2026")]);
    let error = folder.builder().open().unwrap().session().decider("d").unwrap().decide_file(folder.path("rows.csv"));
    assert_error(&error.unwrap_err(), "data", &["line 2", "day or its month first", "a table of the model"]);
}

const MODEL: &str = "# Vendas de Évora e de São João\n[tables.t]\nsource = 't.csv'\n[cubes.t.measures]\n\
                     local = \"sum(n) filter (where city = 'Évora')\"\n";
const FACTS: (&str, &str) = ("t.csv", "city, n \n Évora, 1 \n Porto, 2");

#[test]
fn a_model_may_have_any_encoding_and_line_ends() {
    let folder = Folder::new("", &[FACTS]);
    for bytes in unicode_forms(MODEL).into_iter().chain([windows_1252(MODEL)]) {
        std::fs::write(folder.path("MODEL.TOML"), &bytes).unwrap();
        let engine = Engine::builder().with_file(folder.path("MODEL.TOML")).open().unwrap();
        assert_eq!(
            table(&engine.session().execute(&total(["local"])).unwrap()),
            "local\n1\n",
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[test]
fn requests_may_be_utf16_and_have_any_line_ends() {
    let mut session = Folder::new(MODEL, &[FACTS]).builder().open().unwrap().session();
    let requests = "{\"op\": \"sql\", \"text\": \"select n from t where city = 'Évora'\"}\n\n{\"op\": \"set\"}\n";
    for bytes in unicode_forms(requests) {
        let mut answers = Vec::new();
        session.answer_lines(&bytes[..], &mut answers).unwrap();
        let answers = String::from_utf8(answers).unwrap();
        assert!(
            matches!(answers.lines().collect::<Vec<_>>()[..], [first, "{}"] if first.contains("[[1]]")),
            "{answers}"
        );
    }
}
