//! What each command's help ends with. `tests/help.rs` runs every example.

pub const OVERVIEW: &str = "\
Examples:
  ashlar check orders.csv
  ashlar query orders.csv --by channel -m 'sum(quantity) as units'
  ashlar query model.toml --by city --pivot year -m revenue --subtotals
  ashlar sql orders.csv 'select * from orders limit 5'
  ashlar serve model.toml

Exit status:
  0 success, 1 an error, 2 wrong usage, 3 a limit stopped the query, 130 Ctrl-C";

pub const QUERY: &str = "\
Examples:
  ashlar query model.toml --by city --pivot year -m revenue --subtotals
  ashlar query model.toml --by product -m revenue --order-by 'revenue desc' --top 5
  ashlar query model.toml --by month -m revenue --where 'city = $city' --param city=Porto
  ashlar query orders.csv --by channel -m 'sum(quantity) as units' --output units.csv";

pub const EXPLAIN: &str = "\
Examples:
  ashlar explain model.toml --by city,year -m revenue --subtotals
  ashlar explain model.toml --by day,product -m revenue --analyze
  ashlar explain model.toml --by city -m 'parent(revenue, geography)' --format mermaid";

pub const SQL: &str = "\
Examples:
  ashlar sql model.toml 'select city, measure(revenue) from cubes.sales group by city'
  ashlar sql orders.csv 'select * from orders where quantity > $least' --param least=3";

pub const CHECK: &str = "\
Examples:
  ashlar check model.toml
  ashlar check orders.parquet";

pub const DECIDE: &str = "\
Examples:
  ashlar decide model.toml tariff parcels.csv
  ashlar decide model.toml tariff parcels.parquet --output priced.csv";

pub const REFRESH: &str = "\
Examples:
  ashlar refresh model.toml --state state
  ashlar refresh model.toml hourly --state state";

pub const RUN: &str = "\
Examples:
  ashlar run model.toml --state state
  ashlar run model.toml --watch";

pub const BATCH: &str = r#"The ops are query, sql, explain, set, describe, commit, sync, decide, refresh, run_due and history.

Examples:
  echo '{"op": "query", "by": ["year"], "measures": ["revenue"]}' | ashlar batch model.toml
  ashlar batch model.toml --time-limit 5s < requests.jsonl"#;

pub const SERVE: &str = "\
The limits are ceilings for all but admins, and --time-limit is 30s unless it is given.

Examples:
  ashlar serve orders.csv
  ashlar serve model.toml --state state --sync-every 10s
  ashlar serve model.toml --http 0.0.0.0:443 --postgres 0.0.0.0:5432 --tls-cert cert.pem --tls-key key.pem";

pub const NODE: &str = "\
The limits are ceilings for every query. All nodes need the same secret in ASHLAR_TOKEN.

Examples:
  ashlar node model.toml --listen 127.0.0.1:7702
  ashlar node model.toml --listen 0.0.0.0:7702 --tls-cert cert.pem --tls-key key.pem --intermediate-limit 1000000";

pub const COMPLETIONS: &str = "\
Save the script where your shell looks for it. The folder may have to be made, and for zsh added to $fpath.

Examples:
  ashlar completions bash > ~/.local/share/bash-completion/completions/ashlar
  ashlar completions zsh > ~/.zfunc/_ashlar
  ashlar completions fish > ~/.config/fish/completions/ashlar.fish";
