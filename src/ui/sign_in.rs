//! Signing in with a token, and signing out.

use std::sync::Arc;

use axum::{
    Extension,
    extract::State,
    response::{IntoResponse, Redirect, Response},
};
use http::{HeaderMap, StatusCode};
use maud::html;
use serde::Deserialize;

use super::{
    HOME, SIGN_IN,
    guard::{Form, check_csrf},
    layout,
    session::{Cookie, Sessions},
};
use crate::{
    api::{App, extract::Query},
    auth::generate_secret,
    model::{Code, Result, Time},
};

/// Where to go after signing in: always one of the pages, whatever was asked for.
#[derive(Deserialize)]
#[serde(from = "String")]
struct Destination(String);

impl From<String> for Destination {
    fn from(path: String) -> Self {
        let is_page = path.strip_prefix(HOME).is_some_and(|rest| rest.starts_with(['/', '?']));
        if is_page && path.bytes().all(|byte| byte.is_ascii_graphic()) { Self(path) } else { Self::default() }
    }
}

impl Default for Destination {
    fn default() -> Self {
        Self(HOME.to_owned())
    }
}

#[derive(Deserialize)]
pub struct Arrival {
    #[serde(default)]
    next: Destination,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Credentials {
    token: String,
    csrf: String,
    next: Destination,
}

pub async fn show_form(
    Extension(sessions): Extension<Arc<Sessions>>,
    Query(Arrival { next }): Query<Arrival>,
    headers: HeaderMap,
) -> Result<Response> {
    form(&sessions, &headers, &next, None)
}

pub async fn sign_in(
    State(service): State<App>,
    Extension(sessions): Extension<Arc<Sessions>>,
    headers: HeaderMap,
    Form(Credentials { token, csrf, next }): Form<Credentials>,
) -> Result<Response> {
    let refuse = |why| Ok((StatusCode::FORBIDDEN, form(&sessions, &headers, &next, Some(why))?).into_response());
    if check_csrf(&csrf, sessions.read(Cookie::SignIn, &headers)).is_err() {
        return refuse("The form was out of date, or the browser refused its cookie. Try again.");
    }
    let caller = match service.auth.authenticate(token.trim(), None).await {
        Err(error) if error.code() == Code::Unauthenticated => {
            return refuse("That token is unknown, revoked or expired.");
        }
        other => other?,
    };
    tracing::Span::current().record("actor", caller.actor.name.as_str());
    sessions.end(&headers);
    let id = sessions.begin(token.trim(), Time::now())?;
    Ok((sessions.write(Cookie::Session, Some(&id)), Redirect::to(&next.0)).into_response())
}

pub async fn sign_out(Extension(sessions): Extension<Arc<Sessions>>, headers: HeaderMap) -> Response {
    sessions.end(&headers);
    (sessions.write(Cookie::Session, None), Redirect::to(SIGN_IN)).into_response()
}

fn form(sessions: &Sessions, headers: &HeaderMap, next: &Destination, refusal: Option<&str>) -> Result<Response> {
    // An earlier value is kept, so that a form in another tab stays valid.
    let earlier = sessions.read(Cookie::SignIn, headers).filter(|csrf| hex::decode(csrf).is_ok());
    let csrf = earlier.map_or_else(|| generate_secret(""), |csrf| Ok(csrf.to_owned()))?;
    let content = html! {
        form.card.narrow method="post" action=(SIGN_IN) {
            h1 { "Sign in" }
            p.muted { "Review plans and drift, with the rights of your token." }
            @if let Some(refusal) = refusal { p.notice.bad role="alert" { (refusal) } }
            input type="hidden" name="csrf" value=(csrf);
            input type="hidden" name="next" value=(next.0);
            label.field { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
            p.muted.small {
                "An administrator makes tokens with " code { "POST /v1/tokens" } ". The first one is in the file "
                code { "admin-token" } " in the service's data directory."
            }
        }
    };
    Ok((sessions.write(Cookie::SignIn, Some(&csrf)), layout::page(None, "Sign in", content)).into_response())
}
