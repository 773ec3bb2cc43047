//! How values become columns and back. Both databases get only whole numbers, text and bytes.

use jiff::Timestamp;
use semver::Version;
use sqlx::any::{AnyTypeInfo, AnyValueRef};
use sqlx::error::BoxDynError;
use sqlx::{Any, Decode, Type};

use crate::types::time::timestamp;
use crate::types::{
    BaseUrl, Caller, Digest, ErrorCode, JobStatus, KeyRole, NotificationKind, Origin, Permission,
    QuietHours, Role, RunId, RunStatus, Scope, SkillId, Trigger, VersionChoice, VersionState,
};

#[derive(Clone)]
pub(super) enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// What a statement can take as a value.
pub(super) trait Param {
    /// PostgreSQL wants to know a null's type.
    const NULL: Value;

    fn value(&self) -> Value;
}

impl<T: Param + ?Sized> Param for &T {
    const NULL: Value = T::NULL;

    fn value(&self) -> Value {
        T::value(self)
    }
}

impl<T: Param> Param for Option<T> {
    const NULL: Value = T::NULL;

    fn value(&self) -> Value {
        self.as_ref().map_or(T::NULL, T::value)
    }
}

macro_rules! params {
    ($kind:ident, $convert:expr, $($type:ty),+) => {$(
        impl Param for $type {
            const NULL: Value = Value::$kind(None);

            fn value(&self) -> Value {
                let convert: fn(&Self) -> _ = $convert;
                Value::$kind(Some(convert(self)))
            }
        }
    )+};
}

params!(Int, |number| *number, i64);
params!(Int, |number| (*number).into(), i32, u32, bool);
params!(Int, |count| (*count).try_into().unwrap_or(i64::MAX), u64, usize);
params!(Int, |time| time.as_millisecond(), Timestamp);
params!(Bytes, |bytes| bytes.to_vec(), [u8], Vec<u8>);
params!(Text, |value| value.to_string(), str, String, serde_json::Value);
params!(Text, |caller| serde_json::to_string(caller).unwrap_or_default(), Caller);

/// A column as it is stored. A row's field names one in `#[sqlx(try_from = "…")]` to be read as its own type.
macro_rules! stored {
    ($name:ident, $inner:ty) => {
        pub(crate) struct $name(Option<$inner>);

        impl Type<Any> for $name {
            fn type_info() -> AnyTypeInfo {
                <$inner as Type<Any>>::type_info()
            }

            fn compatible(other: &AnyTypeInfo) -> bool {
                <$inner as Type<Any>>::compatible(other)
            }
        }

        impl Decode<'_, Any> for $name {
            fn decode(value: AnyValueRef<'_>) -> Result<Self, BoxDynError> {
                <Option<$inner> as Decode<Any>>::decode(value).map(Self)
            }
        }
    };
}

stored!(Int, i64);
stored!(Text, String);

macro_rules! readable {
    ($stored:ident, $convert:expr, $($type:ty),+) => {$(
        impl TryFrom<$stored> for Option<$type> {
            type Error = BoxDynError;

            fn try_from(stored: $stored) -> Result<Self, BoxDynError> {
                stored.0.map($convert).transpose()
            }
        }

        impl TryFrom<$stored> for $type {
            type Error = BoxDynError;

            fn try_from(stored: $stored) -> Result<Self, BoxDynError> {
                <Option<$type> as TryFrom<$stored>>::try_from(stored)?.ok_or_else(|| "it is null".into())
            }
        }
    )+};
}

readable!(Int, |number| Ok(number != 0), bool);
readable!(Int, |number| Ok(number.try_into()?), u64, i32);
readable!(Int, |millis| Ok(timestamp(millis)), Timestamp);
readable!(Text, |json| Ok(serde_json::from_str(&json)?), serde_json::Value, Caller);

macro_rules! as_text {
    ($($type:ty),+) => {
        params!(Text, |value| value.to_string(), $($type),+);
        readable!(Text, |text| Ok(text.parse()?), $($type),+);
    };
}

as_text!(
    Digest,
    BaseUrl,
    Origin,
    Permission,
    QuietHours,
    RunId,
    Scope,
    SkillId,
    Version,
    VersionChoice
);
as_text!(ErrorCode, JobStatus, KeyRole, NotificationKind, Role, RunStatus, Trigger, VersionState);
