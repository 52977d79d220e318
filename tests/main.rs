//! Ashlar's integration tests, in one binary so that DataFusion is linked once. They use only the public API.

// What the tests stand on.
mod check;
mod derived;
mod fuzz;
mod generate;
mod live;
mod naive;
mod probe;
mod rides;

// One module for each subject.
mod aggregates;
mod arithmetic;
mod calculated;
mod cancellation;
mod cells;
mod cluster;
mod combined;
mod commits;
mod concurrency;
mod conditions;
mod dates;
mod decisions;
mod exactly_once;
mod explain;
mod filters;
mod functions;
mod fuzzing;
mod growth;
mod histories;
mod input_sizes;
mod joins;
mod journeys;
mod limits;
mod measure_tables;
mod memory;
mod models;
mod moves;
mod observing;
mod packing;
mod properties;
mod providers;
mod queries;
mod recurring;
mod refreshes;
mod roles;
mod rollups;
mod runtimes;
mod saved_files;
mod slicing;
mod sources;
mod sql;
mod storage;
mod sync;
