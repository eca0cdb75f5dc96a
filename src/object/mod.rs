//! What can be said about one Kubernetes object without any I/O: its identity, paths into it,
//! who owns which field, how two versions differ, and what must not be shown.

mod body;
mod diff;
mod fieldset;
mod identity;
mod managers;
mod mask;
mod merge;
mod path;
mod rule;
mod shape;
mod spelling;

pub use body::{Meta, Packed, is_blank, strip_for_display, strip_server_fields, walk};
pub use diff::{FieldChange, Op, diff, present, unstable_paths};
pub use fieldset::FieldSet;
pub use identity::{
    ClusterName, GroupKind, InvalidName, ObjectKey, ObjectRef, StackName, is_dns_label, kinds, split_api_version,
};
pub use managers::{Declared, Manager, ManagerList, Managers};
pub use mask::{MASKED, Mask, Secrecy, Shown};
pub use merge::merge;
pub use path::{Literal, Path, PathError, Step};
pub use rule::Rule;
pub use shape::Shape;
pub use spelling::same_amount;

/// The label that makes a stack's objects cheap to list and watch.
pub const STACK_LABEL: &str = "kubeplan/stack";

/// For objects that name no namespace, in a stack that has been given none.
pub const DEFAULT_NAMESPACE: &str = "default";

/// Client-side `kubectl apply` copies the whole manifest here, Secret values included.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Implements serde and the OpenAPI schema for a type that is written as one string.
macro_rules! string_form {
    ($type:ty, $example:expr $(, pattern = $pattern:expr)? $(, format = $format:expr)?) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <std::borrow::Cow<str> as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                utoipa::openapi::ObjectBuilder::new()
                    .schema_type(utoipa::openapi::Type::String)
                    .examples([$example])
                    $(.pattern(Some($pattern)))?
                    $(.format(Some(utoipa::openapi::SchemaFormat::Custom($format.into()))))?
                    .into()
            }
        }

        impl utoipa::ToSchema for $type {}
    };
}
pub(crate) use string_form;
