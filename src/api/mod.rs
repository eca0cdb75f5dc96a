//! The HTTP API. A handler parses, calls one operation of the service, and renders.

mod admin;
mod applies;
mod drift;
pub mod extract;
mod guard;
mod health;
mod history;
mod holds;
mod hooks;
mod observe;
mod plans;
pub mod respond;
mod spec;
mod stacks;
mod subscriptions;

use std::sync::Arc;

use axum::{Router, middleware, response::IntoResponse};
use http::{HeaderName, HeaderValue, header};
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{AllowHeaders, AllowMethods, CorsLayer},
};
use utoipa::openapi::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

use crate::{
    model::{Code, Error},
    service::Service,
};

pub type App = Arc<Service>;

/// The routes and their description come from this one list.
fn routes() -> (Router<App>, OpenApi) {
    let (router, mut spec) = OpenApiRouter::with_openapi(spec::base())
        .routes(routes!(plans::create_plan, plans::list_stack_plans))
        .routes(routes!(plans::list_plans))
        .routes(routes!(plans::get_plan, plans::discard_plan))
        .routes(routes!(plans::approve_plan))
        .routes(routes!(applies::apply_plan))
        .routes(routes!(applies::plan_and_apply, applies::list_applies))
        .routes(routes!(applies::get_apply))
        .routes(routes!(applies::follow_apply))
        .routes(routes!(applies::cancel_apply))
        .routes(routes!(drift::get_drift))
        .routes(routes!(drift::list_stack_drift_events))
        .routes(routes!(drift::search_drift))
        .routes(routes!(drift::list_drift_events))
        .routes(routes!(holds::place_hold, holds::list_holds))
        .routes(routes!(holds::lift_hold))
        .routes(routes!(stacks::list_stacks))
        .routes(routes!(stacks::get_stack, stacks::patch_settings, stacks::forget_stack))
        .routes(routes!(history::list_objects))
        .routes(routes!(history::list_revisions))
        .routes(routes!(history::get_revision))
        .routes(routes!(history::diff_revisions))
        .routes(routes!(history::get_object_history))
        .routes(routes!(admin::create_token, admin::list_tokens))
        .routes(routes!(admin::revoke_token))
        .routes(routes!(admin::get_identity))
        .routes(routes!(admin::list_clusters))
        .routes(routes!(admin::list_audit_log))
        .routes(routes!(hooks::create_hook, hooks::list_hooks))
        .routes(routes!(hooks::get_hook, hooks::delete_hook))
        .routes(routes!(hooks::deliver, hooks::list_deliveries))
        .routes(routes!(hooks::get_delivery))
        .routes(routes!(hooks::rerun_delivery))
        .routes(routes!(subscriptions::create_subscription, subscriptions::list_subscriptions))
        .routes(routes!(subscriptions::get_subscription, subscriptions::delete_subscription))
        .routes(routes!(subscriptions::list_messages))
        .routes(routes!(health::check_liveness))
        .routes(routes!(health::check_readiness))
        .routes(routes!(health::get_metrics))
        .split_for_parts();
    spec::add_errors(&mut spec);
    (router, spec)
}

pub fn openapi() -> OpenApi {
    routes().1
}

/// The API, and beside it `others`, which see to their own access.
pub fn router(service: &App, others: Router<App>) -> anyhow::Result<Router> {
    let (api, spec) = routes();
    let api = api
        .route_layer(middleware::from_fn_with_state(Arc::new(guard::Guard::new(service.clone(), &spec)), guard::guard));
    let docs = SwaggerUi::new("/docs")
        .url("/openapi.json", spec)
        .config(utoipa_swagger_ui::Config::default().validator_url("none"));
    let origins = service.config.cors_origins.iter().map(|origin| match origin.as_str() {
        "*" => anyhow::bail!("cors_origins lists origins, such as https://portal.example.com; `*` is not one"),
        origin => Ok(HeaderValue::from_str(origin.trim_end_matches('/'))?),
    });
    let origins = origins.collect::<anyhow::Result<Vec<_>>>()?;
    let cors = (!origins.is_empty()).then(|| {
        let exposed =
            [header::LOCATION, header::ETAG, header::RETRY_AFTER, HeaderName::from_static(observe::REQUEST_ID)];
        CorsLayer::new()
            .allow_origin(origins)
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers(exposed)
    });
    let router = api
        .merge(others)
        .merge(docs)
        .fallback(async || Code::NotFound.because("There is no such route. /docs lists them all."))
        .method_not_allowed_fallback(async || {
            Code::MethodNotAllowed
                .because("This route does not take that method. The Allow header lists those it does.")
        })
        .layer(CatchPanicLayer::custom(|_| Error::internal("a request panicked").into_response()))
        .layer(middleware::from_fn(observe::observe));
    Ok(cors.into_iter().fold(router, Router::layer).with_state(service.clone()))
}
