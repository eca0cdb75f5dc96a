//! Who may do what: tokens, Kubernetes identities, OIDC, and people behind a portal.

mod oidc;
mod people;
mod routes;
mod teams;
