//! The pages over plain HTTP: sessions, rights and forms. `tests/browser` walks through them in Chromium.

mod review;
mod sessions;
mod stacks;

use crate::support::*;

/// Someone who has signed in, with the cookie and the form secret that a browser would hold.
struct Visitor<'a> {
    app: &'a TestApp,
    cookie: String,
    csrf: String,
}

/// What stands between the first `start` and the next `end`.
#[track_caller]
fn between<'t>(text: &'t str, start: &str, end: &str) -> &'t str {
    let found = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    found.unwrap_or_else(|| panic!("{start:?} is not in:\n{text}")).0
}

fn csrf_in(page: &str) -> String {
    between(page, r#"name="csrf" value=""#, "\"").to_owned()
}

fn cookie_of(reply: &Reply) -> String {
    reply.header("set-cookie").split(';').next().unwrap().to_owned()
}

fn posting(app: &TestApp, path: &str, cookie: &str, fields: &[(&str, &str)]) -> Request {
    let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    app.post(path).anonymous().header("cookie", cookie).body(body)
}

fn signing_in(app: &TestApp, token: &str, next: &str) -> Reply {
    let form = app.get("/ui/sign-in").anonymous().send();
    let fields = [("token", token), ("csrf", &csrf_in(&form.text)), ("next", next)];
    posting(app, "/ui/sign-in", &cookie_of(&form), &fields).send()
}

/// Makes a token, and returns its secret.
fn token(app: &TestApp, request: Value) -> String {
    text(&app.post("/v1/tokens").json(request).send().expect(201)["token"]).to_owned()
}

fn page_of(plan: &Value) -> String {
    format!("/ui/plans/{}", text(&plan["id"]))
}

impl<'a> Visitor<'a> {
    fn with(app: &'a TestApp, token: &str) -> Self {
        let visitor = Self { app, cookie: cookie_of(&signing_in(app, token, "")), csrf: String::new() };
        Self { csrf: csrf_in(&visitor.read("/ui")), ..visitor }
    }

    fn get(&self, path: &str) -> Reply {
        self.app.get(path).anonymous().header("cookie", &self.cookie).send()
    }

    #[track_caller]
    fn read(&self, path: &str) -> String {
        self.get(path).expect_text(200)
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        posting(self.app, path, &self.cookie, &[fields, &[("csrf", &self.csrf)]].concat()).send()
    }

    /// Sends a form that must succeed, and returns where it leads.
    #[track_caller]
    fn submit(&self, path: &str, fields: &[(&str, &str)]) -> String {
        let reply = self.post(path, fields);
        reply.expect_text(303);
        reply.header("location").to_owned()
    }

    /// Applies the plan on that page, and returns the apply's page once it has ended.
    #[track_caller]
    fn apply(&self, plan_page: &str, fields: &[(&str, &str)]) -> String {
        let apply = self.submit(&format!("{plan_page}/apply"), fields);
        eventually_ok(|| Some(self.read(&apply)).filter(|page| !page.contains("data-next")).ok_or("it still runs"))
    }
}
