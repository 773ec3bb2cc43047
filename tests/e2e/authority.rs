//! An admin's decisions, and a user's preferences within them.
