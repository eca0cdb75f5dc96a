//! The pages, under `/ui`. A handler parses, calls operations of the service as the visitor, and
//! renders their masked views, so a page can do and show nothing that the API would refuse.
//!
//! Every page works without its script, which only keeps an apply's progress current and unfolds diffs.

mod actions;
mod apply;
mod assets;
mod changes;
mod guard;
mod home;
mod layout;
mod parts;
mod plan;
mod session;
mod sign_in;
mod stack;
mod timeline;

use std::sync::Arc;

use axum::{
    Extension, Router, middleware,
    response::Redirect,
    routing::{get, post},
};

use crate::{api::App, model::Code};

const HOME: &str = "/ui";
const SIGN_IN: &str = "/ui/sign-in";

pub fn router(service: &App) -> Router<App> {
    let sessions = Arc::new(session::Sessions::new(&service.config));
    let signed_in = Router::new()
        .route(HOME, get(home::list_stacks))
        .route("/ui/sign-out", post(sign_in::sign_out))
        .route("/ui/plans", get(home::list_plans))
        .route("/ui/plans/{id}", get(plan::show_plan))
        .route("/ui/plans/{id}/changes/{number}", get(changes::show_change))
        .route("/ui/plans/{id}/approve", post(actions::approve_plan))
        .route("/ui/plans/{id}/discard", post(actions::discard_plan))
        .route("/ui/plans/{id}/apply", post(actions::apply_plan))
        .route("/ui/applies/{id}", get(apply::show_apply))
        .route("/ui/applies/{id}/cancel", post(actions::cancel_apply))
        .route("/ui/stacks/{stack}", get(stack::show_stack))
        .route("/ui/stacks/{stack}/revisions/{revision}", get(timeline::show_revision))
        .route("/ui/stacks/{stack}/revert", post(actions::revert))
        .route("/ui/stacks/{stack}/roll-back", post(actions::roll_back))
        .route("/ui/stacks/{stack}/hold", post(actions::place_hold))
        .route("/ui/stacks/{stack}/lift", post(actions::lift_hold))
        .route("/ui/{*rest}", get(async || Code::NotFound.because("There is no such page.")))
        .route_layer(middleware::from_fn_with_state(service.clone(), guard::admit));
    Router::new()
        .route("/", get(async || Redirect::to(HOME)))
        .route("/ui/", get(async || Redirect::to(HOME)))
        .route("/ui/assets/{name}", get(assets::serve))
        .route(SIGN_IN, get(sign_in::show_form).post(sign_in::sign_in))
        .merge(signed_in)
        .route_layer(middleware::from_fn(guard::confine))
        .route_layer(Extension(sessions))
}
