//! Ashlar's integration tests, in one binary so that DataFusion is linked once. They use only the public API.

// What the tests stand on.
mod check;
mod generate;
mod naive;
mod probe;
mod rides;

// One module for each subject.
mod aggregates;
mod arithmetic;
mod cancellation;
mod cells;
mod dates;
mod explain;
mod filters;
mod functions;
mod input_sizes;
mod joins;
mod limits;
mod memory;
mod models;
mod properties;
mod providers;
mod queries;
mod runtimes;
mod slicing;
mod sources;
mod storage;
