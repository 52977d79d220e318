//! Reads a ZEN decision graph and then a list of rows, a line of JSON each. Prints its answers, and how long they took.

use std::io::stdin;
use std::time::Instant;

use serde_json::{Value, json};
use zen_engine::model::GraphContent;
use zen_engine::{Decision, Variable};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lines = stdin().lines().collect::<Result<Vec<_>, _>>()?;
    let [graph, rows] = &lines[..] else { return Err("give a graph and its rows, a line each".into()) };
    let mut decision = Decision::from(serde_json::from_str::<GraphContent>(graph)?);
    decision.compile();
    let rows: Vec<Variable> = serde_json::from_str::<Vec<Value>>(rows)?.into_iter().map(Variable::from).collect();

    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (start, mut results) = (Instant::now(), Vec::with_capacity(rows.len()));
    runtime.block_on(async {
        for row in rows {
            results.push(decision.evaluate(row).await.map_err(|error| error.to_string())?.result);
        }
        Ok::<_, String>(())
    })?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{}", json!({ "seconds": seconds, "results": results }));
    Ok(())
}
