//! The tool `run`.

mod commands;
mod declaring;
mod limits;
mod network;
mod runtime;
mod workspace;
