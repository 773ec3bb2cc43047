//! The parts of migrations that SQL cannot do, because the rows are encrypted.

mod rekey;
mod tenants;

pub(super) use rekey::rekey;
pub(super) use tenants::assign_tenants;
