//! `query` and `sql` load only the columns of a data file that they mention, and say what `batch` does, which loads all.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use ashlar_cube::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray, UInt64Array};
use parquet::arrow::ArrowWriter;
use serde_json::{Value as Json, json};

use crate::{Outcome, file, finish, start};

/// The rows or the refusal that a request gives, and so does a command with this last argument.
#[track_caller]
fn agreed([command, last]: [&str; 2], request: Json, data: &Path) -> Result<Json, String> {
    let mut batch = start("batch", data);
    // It reads no request if it refuses the file.
    let _ = writeln!(batch.stdin.as_mut().unwrap(), "{request}");
    let whole: Json = serde_json::from_str(&finish(batch).out).unwrap();

    let mut binary = Command::new(env!("CARGO_BIN_EXE_ashlar"));
    binary.arg(command).arg(data).args(["--format", "json", last]);
    let Outcome { status, out, err } = finish(binary.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let Some(message) = whole["error"]["message"].as_str() else {
        assert_eq!((status, err.as_str()), (0, ""));
        assert_eq!(serde_json::from_str::<Json>(&out).unwrap()["rows"], whole["rows"]);
        return Ok(whole["rows"].clone());
    };
    assert_eq!((status, err), (1, format!("error: {message}\n")));
    Err(message.into())
}

#[track_caller]
fn sql(text: &str, data: &Path) -> Result<Json, String> {
    agreed(["sql", text], json!({"op": "sql", "text": text}), data)
}

#[track_caller]
fn measure(measure: &str, data: &Path) -> Result<Json, String> {
    agreed(["query", &format!("--measure={measure}")], json!({"op": "query", "measures": [measure]}), data)
}

fn parquet_file(name: &str, columns: Vec<(&str, ArrayRef)>) -> PathBuf {
    let (path, batch) = (file(name, ""), RecordBatch::try_from_iter(columns).unwrap());
    let mut writer = ArrowWriter::try_new(File::create(&path).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    path
}

#[test]
fn a_convention_is_settled_by_a_column_that_is_not_mentioned() {
    let dates = file("narrow_dates.csv", "sent,paid\n03/04/2026,31/01/2026\n05/06/2026,01/02/2026\n");
    assert_eq!(measure("min(sent) as it", &dates), Ok(json!([["2026-04-03"]])));
    let numbers = file("narrow_numbers.csv", "grams;price\n1.234;1,5\n2.345;2,5\n");
    assert_eq!(measure("sum(grams) as it", &numbers), Ok(json!([[3579]])));
    let unsettled = file("narrow_unsettled.csv", "sent,town\n03/04/2026,Faro\n05/06/2026,Lyon\n");
    assert!(measure("min(sent) as it", &unsettled).unwrap_err().contains("`day_first`"));
}

#[test]
fn totals_and_units_show_in_a_column_that_is_not_mentioned() {
    let totals = file("narrow_totals.csv", "town,sacks\nFaro,1\nLyon,2\nTotal,3\n");
    assert!(measure("sum(sacks) as it", &totals).unwrap_err().contains("`skip_last = 1`"));
    let units = file("narrow_units.csv", "town,weight,length\n,kg,cm\nFaro,80,1\nLyon,200,7\n");
    assert!(measure("count(town) as it", &units).unwrap_err().contains("`skip_first = 1`"));
}

#[test]
fn columns_are_there_for_what_does_not_name_them() {
    let text = file("narrow.csv", "town,sacks\nFaro,1\nLyon,\n,5\n");
    let towns: ArrayRef = Arc::new(StringArray::from(vec![Some("Faro"), Some("Lyon"), None]));
    let sacks: ArrayRef = Arc::new(Int64Array::from(vec![Some(1), None, Some(5)]));
    for data in [text, parquet_file("narrow.parquet", vec![("town", towns), ("sacks", sacks)])] {
        assert_eq!(measure("count(*) as it", &data), Ok(json!([[3]])));
        assert_eq!(sql("select count(*), sum(SACKS) from narrow", &data), Ok(json!([[3, 6]])));
        assert_eq!(sql("select town from narrow order by 1", &data), Ok(json!([["Faro"], ["Lyon"], [null]])));
        assert_eq!(sql("select * from narrow where sacks = 1", &data), Ok(json!([["Faro", 1]])));
        assert_eq!(sql("select sacks, it.* from narrow it where sacks = 1", &data), Ok(json!([[1, "Faro", 1]])));
        assert!(measure("sum(sacks) + count(twon) as it", &data).unwrap_err().contains("town"));
        // An alias names columns by their places.
        assert!(sql("select sum(sacks) from narrow as it (sacks)", &data).unwrap_err().contains("2 columns"));
    }
}

#[test]
fn a_value_that_does_not_fit_is_refused_in_the_same_words() {
    let serials: ArrayRef = Arc::new(UInt64Array::from(vec![1, u64::MAX]));
    let sacks: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
    let data = parquet_file("narrow_misfit.parquet", vec![("sacks", sacks), ("serial", serials)]);
    assert!(measure("max(serial) as it", &data).unwrap_err().contains("row 2, column `serial`"));
}
