//! Writes TPC-H's tables and the templates of its 22 queries into a folder, for `peers/sql.py` to run.

use std::fs::{self, File};
use std::path::Path;

use ashlar_cube::arrow::record_batch::RecordBatchReader;
use parquet::arrow::ArrowWriter;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen::q_and_a::queries::query;
use tpchgen_arrow::{
    CustomerArrow, LineItemArrow, NationArrow, OrderArrow, PartArrow, PartSuppArrow, RegionArrow, SupplierArrow,
};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn main() -> Outcome {
    // Cargo adds `--bench`, and a bare `cargo bench` passes on what was meant for Criterion.
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let [folder, scale] = &arguments[..] else {
        eprintln!("skipped; benches/peers/sql.py runs this as: cargo bench --bench tpch -- FOLDER SCALE");
        return Ok(());
    };
    let (folder, scale) = (Path::new(folder), scale.parse::<f64>()?);
    fs::create_dir_all(folder)?;
    write(folder, "customer", CustomerArrow::new(CustomerGenerator::new(scale, 1, 1)))?;
    write(folder, "lineitem", LineItemArrow::new(LineItemGenerator::new(scale, 1, 1)))?;
    write(folder, "nation", NationArrow::new(NationGenerator::new(scale, 1, 1)))?;
    write(folder, "orders", OrderArrow::new(OrderGenerator::new(scale, 1, 1)))?;
    write(folder, "part", PartArrow::new(PartGenerator::new(scale, 1, 1)))?;
    write(folder, "partsupp", PartSuppArrow::new(PartSuppGenerator::new(scale, 1, 1)))?;
    write(folder, "region", RegionArrow::new(RegionGenerator::new(scale, 1, 1)))?;
    write(folder, "supplier", SupplierArrow::new(SupplierGenerator::new(scale, 1, 1)))?;
    // These come last, so that the last of them shows the folder to be whole.
    for number in 1..=22 {
        fs::write(folder.join(format!("{number}.sql")), query(number).ok_or("a query is missing")?)?;
    }
    Ok(())
}

fn write(folder: &Path, table: &str, batches: impl RecordBatchReader) -> Outcome {
    let file = File::create(folder.join(format!("{table}.parquet")))?;
    let mut writer = ArrowWriter::try_new(file, batches.schema(), None)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    writer.close()?;
    Ok(())
}
