//! The operations on a store, or on a transaction.

use skillhost_sdk::prelude::*;

pub fn kv_step(store: &kv::Store, arguments: &[Value]) -> Result<Value> {
    let value = |index: usize| arguments.get(index).filter(|value| !value.is_null());
    let text = |index| value(index).and_then(Value::as_str).unwrap_or_default();
    let number = |index| value(index).and_then(Value::as_i64).unwrap_or_default();
    // A prefix and a count stand for as many keys.
    let numbered = || (0..number(2)).map(|n| format!("{}{n:05}", text(1))).collect::<Vec<_>>();
    Ok(match text(0) {
        "kv.get" => json!(store.get::<Value>(text(1))?),
        "kv.set" => json!(store.set(text(1), &value(2))?),
        "kv.fill" => json!(store.set_bytes(text(1), &vec![b'x'; number(2) as usize])?),
        "kv.delete" => json!(store.delete(text(1))?),
        "kv.keys" => {
            json!(store.keys_after(text(1), value(2).and_then(Value::as_str), number(3) as u32)?)
        }
        "kv.increment" => json!(store.increment(text(1), number(2))?),
        "kv.swap" => json!(store.compare_and_swap(text(1), value(2), value(3))?),
        "kv.scan" => json!(store.scan::<Value>(text(1))?),
        "kv.count" => json!(store.scan::<Value>(text(1))?.len()),
        "kv.get-many" => {
            json!(store.get_many::<Value>(&Vec::<String>::deserialize(&arguments[1])?)?)
        }
        "kv.set-many" => json!(store.set_many(numbered().into_iter().zip(0..))?),
        "kv.delete-many" => json!(store.delete_many(&numbered())?),
        other => return Err(Error::new("unknown_step", other)),
    })
}
