//! Files as people save them: each gives the clean file's table, or an error that names the cause.

use std::io::Write;
use std::sync::Arc;

use ashlar_cube::arrow::array::*;
use ashlar_cube::arrow::datatypes::{Int8Type, Int32Type, Int64Type};
use ashlar_cube::arrow::ipc::writer::{FileWriter, StreamWriter};
use ashlar_cube::arrow::util::display::{ArrayFormatter, FormatOptions};
use ashlar_cube::datafusion::datasource::MemTable;
use ashlar_cube::{Cube, Engine, Error, GetAggregatesQuery, Table};
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

type Files<'a> = &'a [(&'a str, &'a [u8])];

/// Opens a model whose table `t` has these settings. Unless they name a source, it is the folder of the files.
fn open(files: Files, settings: &str) -> Result<Engine, Error> {
    let root = tempfile::Builder::new().prefix("[sources] ").tempdir().unwrap();
    for (name, contents) in files {
        let path = root.path().join("data").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }
    let source = if settings.contains("source =") { "" } else { "source = 'data'" };
    let model = root.path().join("model.toml");
    std::fs::write(&model, format!("[tables.t]\n{source}\n{settings}\n[cubes.t]\nfacts = 't'\n")).unwrap();
    Engine::builder().with_file(model).with_threads(3).open()
}

/// The table as lines: its columns with their types, then its rows, sorted as text.
fn contents(engine: &Engine) -> Vec<String> {
    let columns = engine.describe().unwrap().tables.remove(0).columns;
    let query = GetAggregatesQuery::new("t").by(columns.iter().map(|(name, _)| name)).measures(["count(*) as copies"]);
    let mut lines = Vec::new();
    for batch in engine.session().execute(&query).unwrap().batches() {
        let (copies, levels) = batch.columns().split_last().unwrap();
        let options = FormatOptions::new().with_null("∅");
        let levels: Vec<_> = levels.iter().map(|level| ArrayFormatter::try_new(level, &options).unwrap()).collect();
        for (row, &copies) in copies.as_primitive::<Int64Type>().values().iter().enumerate() {
            let cells: Vec<_> = levels.iter().map(|level| level.value(row).to_string()).collect();
            lines.extend(std::iter::repeat_n(cells.join(" | "), copies as usize));
        }
    }
    lines.sort();
    let header: Vec<_> = columns.iter().map(|(name, kind)| format!("{} {kind}", name.to_lowercase())).collect();
    lines.insert(0, header.join(" | "));
    lines
}

#[track_caller]
fn check_files(files: Files, settings: &str, expected: &str) {
    let start = String::from_utf8_lossy(&files[0].1[..files[0].1.len().min(300)]);
    let engine = open(files, settings).unwrap_or_else(|error| panic!("{error}\nfor {start:?}"));
    assert_eq!(contents(&engine), expected.lines().map(str::trim).collect::<Vec<_>>(), "for {start:?}");
}

#[track_caller]
fn check(csv: &str, settings: &str, expected: &str) {
    check_files(&[("t.csv", csv.as_bytes())], settings, expected);
}

#[track_caller]
fn refuse_files(files: Files, settings: &str, mentions: &[&str]) {
    let Err(Error::Data(message)) = open(files, settings) else { panic!("expected a data error about {mentions:?}") };
    assert!(mentions.iter().all(|mention| message.contains(mention)), "expected {mentions:?} in: {message}");
}

#[track_caller]
fn refuse(csv: &str, settings: &str, mentions: &[&str]) {
    refuse_files(&[("t.csv", csv.as_bytes())], settings, &[mentions, &["t.csv"]].concat());
}

const CLEAN: &str = "city,sold_on,amount\nÉvora,2026-01-31,1234.5\nPorto,2026-02-01,-2\n";
const TABLE: &str = "city text | sold_on date | amount float
                     Porto | 2026-02-01 | -2.0
                     Évora | 2026-01-31 | 1234.5";

// ---- Ordinary files

#[test]
fn a_file_as_people_save_it_gives_the_clean_table() {
    let semicolons = CLEAN.replace(',', ";");
    let dates = |first, second| CLEAN.replace("2026-01-31", first).replace("2026-02-01", second);
    for csv in [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(",2026-01-31", ", \"2026-01-31\" "),
        CLEAN.replace("city,sold_on", "City,SOLD_ON"),
        CLEAN.replace("Porto", "city,sold_on,amount\nPorto"),
        CLEAN.replace("1234.5", "\"1,234.50\""),
        CLEAN.replace("1234.5", "1.2345E+03"),
        format!("\u{feff}{CLEAN}"),
        format!("Sales\n{CLEAN}"),
        format!("Sales,,\n,,\n{CLEAN}"),
        format!("# Exported today\n# From the till\n{CLEAN}"),
        format!("Sales, by city\n\n{semicolons}"),
        format!("sep=;\n{semicolons}"),
        semicolons.replace("1234.5", "1234,5"),
        semicolons.replace("1234.5", "1.234,5"),
        semicolons.replace("1234.5", "1\u{a0}234,5"),
        dates("31/01/2026", "01/02/2026"),
        dates("1/31/2026", "2/1/2026"),
        dates("31.01.2026", "01.02.2026"),
        dates("2026/01/31", "2026/2/1"),
        dates("31 Jan 2026", "1-FEB-26"),
        dates("\"January 31, 2026\"", "Feb 1 2026"),
    ] {
        check(&csv, "", TABLE);
    }
}

#[test]
fn encodings_and_compression_change_nothing() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin: Vec<u8> = CLEAN.chars().map(|letter| letter as u8).collect();
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    check_files(&[("t.csv", &utf16)], "", TABLE);
    check_files(&[("t.csv", &utf16[2..])], "encoding = 'utf-16le'", TABLE);
    check_files(&[("t.csv", &latin)], "", TABLE);
    check_files(&[("T.CSV.GZ", &gzip.finish().unwrap())], "", TABLE);
    refuse_files(&[("t.csv", &latin)], "encoding = 'utf-8'", &["line 2", "encoding"]);
}

#[test]
fn other_separators_inside_cells_never_split_them() {
    check("id,tags\n1,a;b;c\n2,d;e;f\n", "", "id int | tags text\n1 | a;b;c\n2 | d;e;f");
    check("id,note\n1,'tis 5\" long\n2,'twas\n", "", "id int | note text\n1 | 'tis 5\" long\n2 | 'twas");
    check("name\nAna Reis\n\nRui Sá\n\"\"\n", "", "name text\nAna Reis\nRui Sá\n∅");
    check("Sales in 2026\n\nx;y\n538,78;1\n832,22;2\n", "", "x float | y int\n538.78 | 1\n832.22 | 2");
    check("tags\na;b\nc;d\n", "separator = ','", "tags text\na;b\nc;d");
}

#[test]
fn files_of_one_table_may_differ_in_order_case_format_and_columns() {
    let files: Files = &[
        ("a.csv", b"id,price\n1,2\n"),
        ("b.CSV", b"PRICE;Id\n2,5;2\n"),
        ("header only.csv", b"id,price\n"),
        ("more/c.jsonl", br#"{"id": 3, "note": "new"}"#),
        ("_SUCCESS", b""),
        (".a.csv", b"junk"),
    ];
    check_files(files, "", "id int | price float | note text\n1 | 2.0 | ∅\n2 | 2.5 | ∅\n3 | ∅ | new");
    check_files(files, "source = 'data/*.csv'", "id int | price float\n1 | 2.0\n2 | 2.5");
    refuse_files(files, "source = 'data/*.tsv'", &["*.tsv", "matches no file"]);
    refuse_files(&[("a.xls", b"")], "", &["a.xls", "extension"]);
}

#[test]
fn a_header_alone_is_a_table_without_rows() {
    check("a,b\n", "types = { b = 'int' }", "a text | b int");
    refuse("", "", &["empty"]);
}

// ---- Types

#[test]
fn a_column_gets_the_narrowest_type_that_loses_nothing() {
    for (cells, expected) in [
        ("1\n-2", "int\n-2\n1"),
        ("1\n0.5", "float\n0.5\n1.0"),
        ("7\n007", "text\n007\n7"),
        ("1\n12345678901234567890", "text\n1\n12345678901234567890"),
        ("1\n+351912345678", "text\n+351912345678\n1"),
        ("1 234\n912 345 678", "int\n1234\n912345678"),
        ("1\u{a0}234\n5\u{202f}678", "int\n1234\n5678"),
        ("912 345 678\n213456789", "text\n213456789\n912 345 678"),
        ("912 345 678\n12", "int\n12\n912345678"),
        ("1\n1e999", "text\n1\n1e999"),
        ("TRUE\nfalse", "bool\nfalse\ntrue"),
        ("1\ntrue", "text\n1\ntrue"),
        ("1\nNA\nn/a", "int\n1\n∅\n∅"),
        ("PT\nNA", "text\nNA\nPT"),
        ("2026-02-28\n2026-02-30", "text\n2026-02-28\n2026-02-30"),
        ("2026-01-31\n2026-01-31 09:30:00.0", "timestamp\n2026-01-31T00:00:00Z\n2026-01-31T09:30:00Z"),
        ("2026-01-31T09:30:00.123456789+01:00", "timestamp\n2026-01-31T08:30:00.123456Z"),
        ("1/31/2026 9:30 PM", "timestamp\n2026-01-31T21:30:00Z"),
    ] {
        check(&format!("x\n{cells}\n"), "", &format!("x {expected}"));
    }
    check("x\n1\n-\n-999\n", "nulls = ['-', '-999']", "x int\n1\n∅\n∅");
}

#[test]
fn a_declared_type_takes_a_value_exactly_or_not_at_all() {
    for (kind, cell, expected) in [
        ("int", "007", Some("7")),
        ("int", "12.0", Some("12")),
        ("int", "12.5", None),
        ("int", "9223372036854775808", None),
        ("int", "plenty", None),
        ("decimal(4,2)", "-1.5000", Some("-1.50")),
        ("decimal(4,2)", "125e-2", Some("1.25")),
        ("decimal(4,2)", "1.505", None),
        ("decimal(4,2)", "100", None),
        ("bool", "Y", Some("true")),
        ("date", "20260131", Some("2026-01-31")),
        ("date", "2026-01-31 00:00:00", Some("2026-01-31")),
        ("date", "2026-01-31 09:30:00", None),
        ("text", "1.50", Some("1.50")),
    ] {
        let (csv, settings) = (format!("x\n\n{cell}\n"), format!("types = {{ X = '{kind}' }}"));
        match expected {
            Some(value) => check(&csv, &settings, &format!("x {kind}\n{value}")),
            None => refuse(&csv, &settings, &["line 3", "`x`", cell]),
        }
    }
}

#[test]
fn a_type_for_a_missing_column_is_a_fault_of_the_model() {
    let Err(Error::Model(error)) = open(&[("t.csv", CLEAN.as_bytes())], "types = { price = 'int' }") else {
        panic!("expected a model error");
    };
    assert_eq!(error.keys, ["tables", "t", "types", "price"]);
    assert!(error.message.contains("`city`, `sold_on`, `amount`"), "{error}");
}

// ---- Ambiguous and broken files

#[test]
fn an_ambiguous_file_names_the_setting_that_settles_it() {
    for (csv, line, setting, expected) in [
        ("x\n03/04/2026\n", "line 2", "day_first = true", "x date\n2026-04-03"),
        ("x\n03/04/2026\n", "line 2", "day_first = false", "x date\n2026-03-04"),
        ("x\n\"1,234\"\n", "line 2", "decimal_comma = false", "x int\n1234"),
        ("x\n\"1,234\"\n", "line 2", "decimal_comma = true", "x float\n1.234"),
        ("k;x\na;1.234\n", "line 2", "decimal_comma = true", "k text | x int\na | 1234"),
        ("k,x\n,kg\na,1\n", "line 2", "skip_first = 1", "k text | x int\na | 1"),
        ("k,x\na,1\nb,2\nTotal,3\n", "line 4", "skip_last = 1", "k text | x int\na | 1\nb | 2"),
        ("k,x\na,3\nTotal,3\n", "line 3", "skip_last = 0", "k text | x int\nTotal | 3\na | 3"),
        ("k,x\na,1\nb,1\nc,1\n,3\n", "line 5", "skip_last = 1", "k text | x int\na | 1\nb | 1\nc | 1"),
        ("k,x\na,1\nb,2\nTotal,3\n,\nSource: ONS,\n", "line 4", "skip_last = 2", "k text | x int\na | 1\nb | 2"),
        ("k,x\na,1\nb,2\nAll,3\n", "line 4", "skip_last = 1", "k text | x int\na | 1\nb | 2"),
        ("k;x\na;1\nb;2\nGesamtsumme;3\n", "line 4", "skip_last = 1", "k text | x int\na | 1\nb | 2"),
        ("k,x\na,1\nb,2\nSum of x,3\n", "line 4", "skip_last = 1", "k text | x int\na | 1\nb | 2"),
        ("k,x\na,120\nb,80\nc,45\nToplam,245\n", "line 5", "skip_last = 1", "k text | x int\na | 120\nb | 80\nc | 45"),
        ("x;y\n1,5;20\n2,25;31\n3,75;51\n", "line 4", "skip_last = 1", "x float | y int\n1.5 | 20\n2.25 | 31"),
        ("x,k\n1,a\n2,b\n3,c\n6,\n", "line 5", "skip_last = 1", "x int | k text\n1 | a\n2 | b\n3 | c"),
        (
            "k,x\na,-250.5\nb,1300\nYhteensä,1049.5\n",
            "line 4",
            "skip_last = 1",
            "k text | x float\na | -250.5\nb | 1300.0",
        ),
        ("k,x\nUnit,kg\na,1\nb,2\n", "line 2", "skip_first = 1", "k text | x int\na | 1\nb | 2"),
        ("k,x\nc,none\na,1\nb,2\n", "line 2", "skip_first = 0", "k text | x text\na | 1\nb | 2\nc | none"),
        ("Exported by,Ann\nk,x\na,1\nb,2\n", "line 2", "header_line = 2", "k text | x int\na | 1\nb | 2"),
        ("Report\nx\n1\n2\n", "line 2", "header_line = 2", "x int\n1\n2"),
        ("By,Ann\nOn,2026-01-31\n\nk,x\na,1\n", "line 4", "header_line = 4", "k text | x int\na | 1"),
        ("x\r\n2\r\n1,5\r\n1.234,5\r\n", "line 3", "decimal_comma = true", "x float\n1.5\n1234.5\n2.0"),
        ("Exported by,Ann\n\nk,x\na,1\n", "line 3", "header_line = 3", "k text | x int\na | 1"),
        ("Report\n\nx\n1\n", "line 3", "header_line = 3", "x int\n1"),
        ("k,x\na,1\n(1 row)\n", "line 3", "skip_last = 1", "k text | x int\na | 1"),
        ("a,1\nb,2\n", "line 1", "header_line = 0", "column_1 text | column_2 int\na | 1\nb | 2"),
        ("Staff\nname,town\nAna,Faro\n", "line 2", "header_line = 2", "name text | town text\nAna | Faro"),
        ("k;x,y\na;1,2\n", "", "separator = ';'", "k text | x,y float\na | 1.2"),
        ("k,x\n\"Best\" tea,1\n", "line 2", "quotes = false", "k text | x int\n\"Best\" tea | 1"),
    ] {
        refuse(csv, "", &[line, setting.split(' ').next().unwrap()]);
        check(csv, setting, expected);
    }
}

#[test]
fn other_values_settle_an_ambiguous_one() {
    check("a,b\n03/04/2026,13/04/2026\n", "", "a date | b date\n2026-04-03 | 2026-04-13");
    check("a;b\n1.200;0,5\n", "", "a int | b float\n1200 | 0.5");
    check("a;b\n1 200;x\n0,5;y\n", "", "a float | b text\n0.5 | y\n1200.0 | x");
    check("a\tb\n1.200\tx\n", "", "a float | b text\n1.2 | x");
    refuse("a\n13/01/2026\n01/13/2026\n03/04/2026\n", "", &["line 4", "day_first"]);
    refuse("a\n01/13/2026\n", "day_first = true", &["line 2", "day_first"]);
    refuse_files(&[("a.csv", b"k,x\na,0.5\n"), ("b.csv", b"k;x\nb;1,234\n")], "", &["b.csv", "decimal_comma"]);
}

#[test]
fn a_member_called_total_is_data() {
    check("firm,x\nShell,5\nTotal,3\n", "", "firm text | x int\nShell | 5\nTotal | 3");
}

#[test]
fn totals_above_the_rows_that_are_skipped_are_found() {
    let csv = "k,x\na,1\nb,2\nTotal,3\nSource: ONS\n";
    refuse(csv, "skip_last = 1", &["line 4", "skip_last = 2"]);
    check(csv, "skip_last = 2", "k text | x int\na | 1\nb | 2");
}

#[test]
fn a_sum_by_chance_or_an_odd_first_value_is_data() {
    let steps = format!("x\n{}2\n", "3\n-2\n-1\n".repeat(10) + "1\n1\n");
    for csv in [
        "k,x\na,1\nb,2\nc,3\n",
        "id,x,y\n1,10,100\n2,20,200\n3,30,300\n",
        "k,x\na,10\nb,20\nc,30\nd,40\ne,100\n",
        "k,x\na,100\nb,150\nc,250\n",
        "k,x\na,12.55\nb,-12.55\nc,12.55\nd,12.55\n",
        &steps,
        "k,x\na,-\nb,1\nc,2\n",
        "k,x\na,12b\nb,1\nc,2\n",
        "k,x\na,none\nb,1\na,2\n",
    ] {
        let engine = open(&[("t.csv", csv.as_bytes())], "").unwrap_or_else(|error| panic!("{error}\nfor {csv:?}"));
        assert_eq!(contents(&engine).len(), csv.lines().count(), "for {csv:?}");
    }
}

#[test]
fn a_broken_row_names_its_line() {
    refuse("a,b\nx,1\ny\nz,3\n", "", &["line 3", "1 cell"]);
    refuse("a,b\nx,1\ny,2,3\nz,3\n", "", &["line 3", "3 cells"]);
    refuse("a,b\nx,1\ny,2,\nz,3\n", "", &["line 3", "3 cells"]);
    refuse("a,b\nx,1,2\ny,3,4\nz,5,6\n", "", &["line 2", "`2`"]);
    refuse("a,b\nx,\"open\ny,2\n", "", &["line 2", "quote"]);
    refuse("a,b\nx,\"open\ny,\"shut\"\n", "", &["line 2", "quote"]);
    refuse("a,b,A\n1,2,3\n", "", &["line 1", "two columns", "`A`"]);
    refuse("Title\r\n\r\na,b\r\n\"x\r\ny\",1\r\n\r\nz,no\r\n", "types = { b = 'int' }", &["line 7", "`b`"]);
}

#[test]
fn a_file_of_several_chunks_is_read_whole() {
    const ROWS: usize = 10_000;
    let note = format!("\"{}\"\",\r\n{}\"", "a".repeat(500), "b".repeat(500));
    let csv = format!("x,note\r\n{}", format!("1,{note}\r\n").repeat(ROWS));
    let engine = open(&[("t.csv", format!("{csv}0.5,last").as_bytes())], "").unwrap();
    let table = engine.describe().unwrap().tables.remove(0);
    assert_eq!((table.rows, table.columns[0].1.to_string()), (ROWS as u64 + 1, "float".into()));
    refuse(&format!("{csv}{ROWS},Total"), "", &[&format!("line {}", 2 * ROWS + 2), "skip_last"]);
    refuse(&format!("{csv}{ROWS},Razom"), "", &[&format!("line {}", 2 * ROWS + 2), "skip_last"]);
}

// ---- JSON Lines

#[test]
fn json_keeps_its_strings_its_digits_and_its_nesting() {
    let jsonl = br#"{"zip": "1000", "note": "", "n": 9007199254740993, "day": "2026-01-31", "tags": ["a", 1]}

                    {"N": "NA", "zip": "2000", "note": " caf\u00e9 ", "day": null}"#;
    let table = r#"zip text | note text | n int | day date | tags text
                   1000 |  | 9007199254740993 | 2026-01-31 | ["a", 1]
                   2000 | café | ∅ | ∅ | ∅"#;
    check_files(&[("t.jsonl", jsonl)], "", table);
}

#[test]
fn a_broken_json_line_is_named() {
    for (line, cause) in [(r#"{"a": 1,}"#, "comma"), ("[1]", "object"), (r#"{"a": 1, "A": 2}"#, "twice")] {
        refuse_files(&[("t.jsonl", format!("{{}}\n\n{line}\n").as_bytes())], "", &["t.jsonl", "line 3", cause]);
    }
}

// ---- Parquet and Arrow

fn batch(column: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("x", Arc::new(column) as ArrayRef)]).unwrap()
}

/// A batch in each columnar format, with a row group for each row.
fn columnar(batch: &RecordBatch) -> [(&'static str, Vec<u8>); 3] {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(1)).build();
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    parquet.write(batch).unwrap();
    file.write(batch).unwrap();
    stream.write(batch).unwrap();
    let (parquet, file, stream) = (parquet.into_inner(), file.into_inner(), stream.into_inner());
    [("t.parquet", parquet.unwrap()), ("t.arrow", file.unwrap()), ("t.arrows", stream.unwrap())]
}

fn decimals(digits: Vec<i128>) -> Decimal128Array {
    Decimal128Array::from(digits).with_precision_and_scale(9, 3).unwrap()
}

#[test]
fn arrow_types_become_ours_from_files_batches_and_providers() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), Some(2)]), None]);
    let instants = TimestampNanosecondArray::from(vec![1999]).with_timezone("+02:00");
    for (batch, expected) in [
        (batch(UInt8Array::from(vec![Some(1), None])), "x int\n1\n∅"),
        (batch(Float32Array::from(vec![0.5, f32::NAN])), "x float\n0.5\nNaN"),
        (batch(decimals(vec![1500])), "x decimal(9,3)\n1.500"),
        (batch(DictionaryArray::<Int8Type>::from_iter(["b", "a", "b"])), "x text\na\nb\nb"),
        (batch(StringViewArray::from(vec!["007"])), "x text\n007"),
        (batch(Date64Array::from(vec![86_400_000])), "x date\n1970-01-02"),
        (batch(instants), "x timestamp\n1970-01-01T00:00:00.000001Z"),
        (batch(Time64MicrosecondArray::from(vec![60_000_000])), "x text\n00:01:00"),
        (batch(list), "x text\n[1, 2]\n∅"),
    ] {
        for (name, bytes) in columnar(&batch) {
            check_files(&[(name, &bytes)], "", expected);
        }
        let provider = MemTable::try_new(batch.schema(), vec![vec![], vec![batch.clone()]]).unwrap();
        for table in [Table::from_batches("t", [batch]), Table::from_provider("t", Arc::new(provider))] {
            let engine = Engine::builder().with_table(table).with_cube(Cube::builder("t").build().unwrap()).open();
            assert_eq!(contents(&engine.unwrap()).join("\n"), expected);
        }
    }
}

#[test]
fn a_typed_value_is_converted_exactly_or_not_at_all() {
    // In each, the first row fits and the second doesn't.
    for (batch, kind) in [
        (batch(UInt64Array::from(vec![1, u64::MAX])), "int"),
        (batch(Float64Array::from(vec![1.0, 1.5])), "int"),
        (batch(Float64Array::from(vec![0.1, 0.125])), "decimal(4,2)"),
        (batch(decimals(vec![1500, 1505])), "decimal(4,2)"),
        (batch(Int32Array::from(vec![99, 100])), "decimal(4,2)"),
        (batch(StringArray::from(vec!["2026-01-31", "soon"])), "date"),
    ] {
        let settings = format!("types = {{ x = '{kind}' }}");
        for (name, bytes) in columnar(&batch) {
            refuse_files(&[(name, &bytes)], &settings, &[name, "row 2", "`x`"]);
        }
        for (name, bytes) in columnar(&batch.slice(0, 1)) {
            assert!(open(&[(name, &bytes)], &settings).is_ok(), "{name} as {kind}");
        }
    }
}

#[test]
fn a_column_that_is_loaded_unwanted_has_all_its_values() {
    let (folder, long) = (tempfile::tempdir().unwrap(), "x".repeat(1 << 20));
    // The file is read in two blocks, which start with different keys.
    let rows = format!("{{\"a\":\"x\",\"b\":1}}\n{}", format!("{{\"b\":1,\"a\":\"{long}\"}}\n").repeat(6));
    let file = folder.path().join("t.jsonl");
    std::fs::write(&file, rows).unwrap();
    let engine = Engine::builder().with_file(file).with_file_columns(|_| false).open().unwrap();
    let counts = engine.session().sql("select count(*), count(a) from t").unwrap();
    assert_eq!(crate::check::rows(&counts), [[ashlar_cube::Value::Int(7), ashlar_cube::Value::Int(7)]]);
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    for (name, bytes) in columnar(&batch(Int64Array::from_iter_values(0..100))) {
        refuse_files(&[(name, &bytes[..bytes.len() - 100])], "", &[name]);
    }
    refuse_files(&[("t.xlsx", &workbook(&[("Sales", SALES)])[..200])], "", &["t.xlsx"]);
}

// ---- Workbooks

/// Cells are numbers, dates (`@` and the day's serial number) or text.
type Sheet<'a> = (&'a str, &'a [&'a [&'a str]]);

const SALES: &[&[&str]] = &[
    &["", "Sales"],
    &[],
    &["", "city", "sold_on", "amount"],
    &["", "Évora", "@46053", "1234.5000000000002"],
    &["", "Porto", "@46054", "-2"],
];

#[test]
fn a_workbook_gives_the_table_on_its_sheet() {
    let two = workbook(&[("Notes", &[&["Read me"]]), ("Sales", SALES)]);
    check_files(&[("t.xlsx", &workbook(&[("Empty", &[]), ("Sales", SALES)]))], "", TABLE);
    check_files(&[("t.xlsx", &two)], "sheet = 'sales'", TABLE);
    refuse_files(&[("t.xlsx", &two)], "", &["`Notes`, `Sales`", "sheet ="]);
    refuse_files(&[("t.xlsx", &two)], "sheet = 'Stock'", &["`Stock`", "`Notes`, `Sales`"]);
    refuse_files(&[("t.xlsx", &two)], "sheet = 'Sales'\ntypes = { amount = 'int' }", &["Sales", "row 4", "amount"]);
}

#[test]
fn numbers_typed_as_text_in_a_workbook_follow_the_setting() {
    for (typed, setting) in [("1.200,25", "decimal_comma = true"), ("1,200.25", "decimal_comma = false")] {
        let file = workbook(&[("Sales", &[&["x"], &["1.125"], &[typed]])]);
        check_files(&[("t.xlsx", &file)], setting, "x float\n1.125\n1200.25");
    }
}

fn workbook(sheets: &[Sheet]) -> Vec<u8> {
    merged_workbook(sheets, &[])
}

/// The least that makes an xlsx file. On each sheet, the cells of each region, such as `A1:B2`, are merged.
pub fn merged_workbook(sheets: &[Sheet], regions: &[&str]) -> Vec<u8> {
    const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let cell = |text: &&str| match text.strip_prefix('@') {
        Some(serial) => format!("<c s='1'><v>{serial}</v></c>"),
        None if text.parse::<f64>().is_ok() => format!("<c><v>{text}</v></c>"),
        None => format!("<c t='inlineStr'><is><t>{text}</t></is></c>"),
    };
    let link = |id: &str, kind: &str| format!("<Relationship Id='{id}' Type='{RELATION}/{kind}' Target='{id}.xml'/>");
    let (mut parts, mut names, mut links) = (Vec::new(), String::new(), link("styles", "styles"));
    let merged = regions.iter().map(|region| format!("<mergeCell ref='{region}'/>")).collect::<Vec<_>>().concat();
    for (name, rows) in sheets {
        let rows = rows.iter().map(|row| format!("<row>{}</row>", row.iter().map(cell).collect::<String>()));
        let rows = rows.collect::<Vec<_>>().concat();
        let sheet = format!("<worksheet><sheetData>{rows}</sheetData><mergeCells>{merged}</mergeCells></worksheet>");
        parts.push((format!("xl/{name}.xml"), sheet));
        names += &format!("<sheet name='{name}' r:id='{name}'/>");
        links += &link(name, "worksheet");
    }
    let styles = "<styleSheet><cellXfs><xf numFmtId='0'/><xf numFmtId='14'/></cellXfs></styleSheet>";
    parts.extend([
        ("_rels/.rels".into(), format!("<Relationships>{}</Relationships>", link("xl/workbook", "officeDocument"))),
        ("xl/workbook.xml".into(), format!("<workbook xmlns:r='{RELATION}'><sheets>{names}</sheets></workbook>")),
        ("xl/_rels/workbook.xml.rels".into(), format!("<Relationships>{links}</Relationships>")),
        ("xl/styles.xml".into(), styles.into()),
    ]);
    zip(&parts)
}

/// A zip archive without compression.
fn zip(parts: &[(String, String)]) -> Vec<u8> {
    let (short, long) = (|n: usize| (n as u16).to_le_bytes(), |n: usize| (n as u32).to_le_bytes());
    let (mut archive, mut directory) = (Vec::new(), Vec::new());
    for (name, text) in parts {
        let mut crc = flate2::Crc::new();
        crc.update(text.as_bytes());
        let (version, crc, size) = ([20, 0, 0, 0, 0, 0, 0, 0, 33, 0], crc.sum().to_le_bytes(), long(text.len()));
        let entry = [&version[..], &crc, &size, &size, &short(name.len()), &[0; 2]].concat();
        directory.extend([&b"PK\x01\x02\x14\0"[..], &entry, &[0; 10], &long(archive.len()), name.as_bytes()].concat());
        archive.extend([&b"PK\x03\x04"[..], &entry, name.as_bytes(), text.as_bytes()].concat());
    }
    let (count, size, start) = (short(parts.len()), long(directory.len()), long(archive.len()));
    [&archive[..], &directory, b"PK\x05\x06\0\0\0\0", &count, &count, &size, &start, &[0; 2]].concat()
}
