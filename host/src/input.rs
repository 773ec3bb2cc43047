//! Reading what people type and save, by the rules and limits that the host itself applies.

pub use crate::types::json::{check_json_size, from_json, parse_json, read_as};
pub use crate::types::text::{is_deceptive, read_file, read_limited, shell_word};
pub use crate::types::time::{parse_duration, parse_time};
