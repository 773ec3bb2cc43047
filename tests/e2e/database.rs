//! A database that is shared, guarded, full or away.
