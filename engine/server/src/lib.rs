//! Ashlar's server: the PostgreSQL wire, HTTP and the explorer page.
