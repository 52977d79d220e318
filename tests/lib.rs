//! Runs the Rust examples of the README and the manual as doctests. A new page with Rust in it needs an item here.

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/architecture.md")]
struct Architecture;

#[cfg(doctest)]
#[doc = include_str!("../docs/calculated.md")]
struct Calculated;

#[cfg(doctest)]
#[doc = include_str!("../docs/cli.md")]
struct Cli;

#[cfg(doctest)]
#[doc = include_str!("../docs/cluster.md")]
struct Cluster;

#[cfg(doctest)]
#[doc = include_str!("../docs/commits.md")]
struct Commits;

#[cfg(doctest)]
#[doc = include_str!("../docs/decisions.md")]
struct Decisions;

#[cfg(doctest)]
#[doc = include_str!("../docs/expressions.md")]
struct Expressions;

#[cfg(doctest)]
#[doc = include_str!("../docs/limits.md")]
struct Limits;

#[cfg(doctest)]
#[doc = include_str!("../docs/measures.md")]
struct Measures;

#[cfg(doctest)]
#[doc = include_str!("../docs/model.md")]
struct Model;

#[cfg(doctest)]
#[doc = include_str!("../docs/queries.md")]
struct Queries;

#[cfg(doctest)]
#[doc = include_str!("../docs/recipes.md")]
struct Recipes;

#[cfg(doctest)]
#[doc = include_str!("../docs/recurring.md")]
struct Recurring;

#[cfg(doctest)]
#[doc = include_str!("../docs/requests.md")]
struct Requests;

#[cfg(doctest)]
#[doc = include_str!("../docs/rollups.md")]
struct Rollups;

#[cfg(doctest)]
#[doc = include_str!("../docs/rust.md")]
struct Rust;

#[cfg(doctest)]
#[doc = include_str!("../docs/sources.md")]
struct Sources;

#[cfg(doctest)]
#[doc = include_str!("../docs/storage.md")]
struct Storage;

#[cfg(doctest)]
#[doc = include_str!("../docs/sql.md")]
struct Sql;

#[cfg(doctest)]
#[doc = include_str!("../docs/roles.md")]
struct Roles;

#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;
