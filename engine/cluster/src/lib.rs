//! Ashlar's data nodes and query node.
