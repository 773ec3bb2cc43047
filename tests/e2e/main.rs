//! End-to-end tests: real components, a real database, the real binary and loopback servers.
//!
//! They use SQLite, or PostgreSQL if `SKILLHOST_TEST_POSTGRES` names a server.

mod support;

mod api;
mod approvals;
mod author;
mod backup;
mod bindings;
mod budgets;
mod capacity;
mod cli;
mod cluster;
mod compatibility;
mod compiling;
mod connections;
mod crashes;
mod embeddings;
mod evaluations;
mod examples;
mod faults;
mod files;
mod generated;
mod grants;
mod guides;
mod hooks;
mod hostile;
mod http;
mod idempotency;
mod import;
mod jobs;
mod journal;
mod kv;
mod languages;
mod lifecycle;
mod limits;
mod manifest;
mod model;
mod nested;
mod notifications;
mod oauth;
mod packages;
mod planning;
mod prompts;
mod records;
mod rivals;
mod roles;
mod secrets;
mod selection;
mod sessions;
mod shipping;
mod soak;
mod tasks;
mod testing;
mod triggers;
mod turns;
