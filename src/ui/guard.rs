//! What comes around every page: the browser's restrictions, the session, and the check that a form
//! is one of ours. It is middleware, so a new page is guarded without anyone remembering to.

use std::sync::Arc;

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::{FromRequest, FromRequestParts, Request, State},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderValue, Method, header, request::Parts};
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;

use super::{
    HOME, SIGN_IN, layout,
    parts::link,
    session::{Cookie, Sessions},
};
use crate::{
    api::App,
    auth::Caller,
    model::{Code, Error, Result, Role, Time},
    view::Problem,
};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_FORM_BYTES: usize = 64 << 10;

/// Someone who has signed in.
#[derive(Clone)]
pub struct Visitor {
    pub caller: Caller,
    pub csrf: String,
}

impl Visitor {
    /// Whether to offer what needs `role`. The service decides whether it is done.
    pub fn may(&self, role: Role) -> bool {
        self.caller.require(role).is_ok()
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| Error::internal("a page that needs a visitor is not guarded"))
    }
}

pub struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = receive(request.into_body()).await?;
        serde_path_to_error::deserialize(serde_html_form::Deserializer::from_bytes(&bytes))
            .map(Self)
            .map_err(|error| Code::BadRequest.because(format!("The form is not valid: {error}.")))
    }
}

async fn receive(body: Body) -> Result<Bytes> {
    axum::body::to_bytes(body, MAX_FORM_BYTES).await.map_err(|_| Error::too_large("The form", MAX_FORM_BYTES, "bytes"))
}

pub fn check_csrf(given: &str, expected: Option<&str>) -> Result<()> {
    match expected.is_some_and(|expected| expected.as_bytes().ct_eq(given.as_bytes()).into()) {
        true => Ok(()),
        false => Err(Code::Forbidden.because(
            "The form is out of date, or is not kubeplan's, so nothing was done. Reload its page and try again.",
        )),
    }
}

/// Refuses forms from other sites, and keeps the browser from loading or running anything but ours.
pub async fn confine(request: Request, next: Next) -> Response {
    let is_foreign =
        request.headers().get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let response = match is_foreign && !request.method().is_safe() {
        true => Code::Forbidden.because("The form was sent from another site, so nothing was done.").into_response(),
        false => next.run(request).await,
    };
    let mut response = as_page(response, None, HOME);
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Lets a request pass if its session's token still stands, and sends any other to sign in.
pub async fn admit(
    State(service): State<App>,
    Extension(sessions): Extension<Arc<Sessions>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    // A form is sent to its page's path and one more segment.
    let page = match parts.method {
        Method::POST => parts.uri.path().rsplit_once('/').map_or(HOME, |(page, _)| page).to_owned(),
        _ => parts.uri.path_and_query().map_or(HOME, |path| path.as_str()).to_owned(),
    };
    let sign_in = || Redirect::to(&link(SIGN_IN, &[("next", if page == HOME { "" } else { &page })]));
    let Some(session) = sessions.read(Cookie::Session, &parts.headers).and_then(|id| sessions.find(id, Time::now()))
    else {
        return Ok(sign_in().into_response());
    };
    let caller = match service.auth.authenticate(&session.token, None).await {
        Err(error) if error.code() == Code::Unauthenticated => {
            sessions.end(&parts.headers);
            return Ok((sessions.write(Cookie::Session, None), sign_in()).into_response());
        }
        other => other?,
    };
    tracing::Span::current().record("actor", caller.actor.name.as_str());
    let visitor = Visitor { caller, csrf: session.csrf };
    parts.extensions.insert(visitor.clone());
    let back = if parts.method.is_safe() { HOME } else { &page };

    let answer = async {
        let form = receive(body).await?;
        if !parts.method.is_safe() {
            let given = form_urlencoded::parse(&form).find(|(name, _)| name == "csrf").unwrap_or_default().1;
            check_csrf(&given, Some(&visitor.csrf))?;
        }
        Ok::<_, Error>(next.run(Request::from_parts(parts, form.into())).await)
    };
    let limit = service.config.limits.request_timeout;
    let late = |_| Err(Code::Overloaded.because(format!("The page was not finished within {limit}. Try again.")));
    let response = tokio::time::timeout(limit.duration(), answer).await.unwrap_or_else(late).into_response();
    Ok(as_page(response, Some(&visitor), back))
}

/// Turns an error into a page that links `back`.
fn as_page(mut response: Response, visitor: Option<&Visitor>, back: &str) -> Response {
    match response.extensions_mut().remove::<Arc<Problem>>() {
        Some(problem) => (response.status(), layout::error_page(visitor, &problem, back)).into_response(),
        None => response,
    }
}
