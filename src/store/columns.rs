//! How kubeplan's types are written in columns.

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Decode, Encode, Sqlite, Type,
    encode::IsNull,
    error::BoxDynError,
    sqlite::{SqliteArgumentsBuffer, SqliteTypeInfo, SqliteValueRef},
};

use crate::{
    model::{
        ApplyStatus, AuditAction, DeliveryStatus, Digest, Id, MessageStatus, Name, PlanState, PlanStatus, Time,
        Transition,
    },
    object::{ClusterName, ObjectKey, StackName},
};

/// Stores `$type` as `$column`, with a conversion each way.
macro_rules! column {
    ($type:ty $(where $parameter:ident: $bound:path)?, $column:ty, $to:expr, $from:expr) => {
        impl<$($parameter)?> Type<Sqlite> for $type {
            fn type_info() -> SqliteTypeInfo {
                <$column as Type<Sqlite>>::type_info()
            }

            fn compatible(found: &SqliteTypeInfo) -> bool {
                <$column as Type<Sqlite>>::compatible(found)
            }
        }

        impl<$($parameter: Serialize)?> Encode<'_, Sqlite> for $type {
            fn encode_by_ref(&self, buffer: &mut SqliteArgumentsBuffer) -> Result<IsNull, BoxDynError> {
                let to: fn(&Self) -> Result<$column, BoxDynError> = $to;
                Encode::<Sqlite>::encode(to(self)?, buffer)
            }
        }

        impl<$($parameter: $bound)?> Decode<'_, Sqlite> for $type {
            fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
                let from: fn($column) -> Result<Self, BoxDynError> = $from;
                from(<$column as Decode<Sqlite>>::decode(value)?)
            }
        }
    };
}

macro_rules! text_columns {
    ($($type:ty),*) => {
        $(column!($type, String, |value| Ok(value.to_string()), |text| Ok(text.parse()?));)*
    };
}

/// A value in a column of JSON.
pub struct Json<T>(pub T);

text_columns!(ApplyStatus, AuditAction, ClusterName, Id, Name, PlanState, PlanStatus, StackName, Transition);
text_columns!(DeliveryStatus, MessageStatus);
column!(Time, i64, |time| Ok(time.millis()), |millis| Ok(Time::from_millis(millis)));
column!(Digest, Vec<u8>, |digest| Ok(digest.0.to_vec()), |bytes| Ok(Digest(bytes.as_slice().try_into()?)));
column!(ObjectKey, String, |key| Ok(key.as_str().to_owned()), |text| Ok(ObjectKey::from_stored(&text)));
column!(Json<T> where T: DeserializeOwned, String, |json| Ok(serde_json::to_string(&json.0)?), |text| {
    Ok(Json(serde_json::from_str(&text)?))
});

/// How many rows one statement inserts, or how many values it looks for.
pub const BATCH: usize = 500;
