//! The benchmark's workloads as an Extism plug-in.

#[path = "../../../../guests/workloads/src/logic.rs"]
mod logic;

use extism_pdk::{FnResult, Json, plugin_fn, var};
use logic::{Counts, Number, Text};

#[plugin_fn]
pub fn count(Json(input): Json<Text>) -> FnResult<Json<Counts>> {
    Ok(Json(logic::count(input)))
}

#[plugin_fn]
pub fn shout(Json(input): Json<Text>) -> FnResult<Json<Text>> {
    Ok(Json(logic::shout(input)))
}

#[plugin_fn]
pub fn distance(Json(input): Json<Number>) -> FnResult<Json<Number>> {
    Ok(Json(logic::distance(input)))
}

#[plugin_fn]
pub fn store() -> FnResult<Json<Number>> {
    Ok(Json(logic::store(|key, value| var::set(key, value), |key| var::get(key))?))
}
