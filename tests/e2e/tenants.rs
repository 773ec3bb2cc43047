//! An organization is a tenant.
