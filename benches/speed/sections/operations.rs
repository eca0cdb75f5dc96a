//! The routes that write, beyond those that race kubectl, and the commands.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::{
    lab::Lab,
    report::Timings,
    service::{Answer, Service},
    subject::Subject,
    tools,
    workload::Workload,
};

/// One stack's column of a table.
struct Round<'r> {
    lab: &'r Lab<'r>,
    service: &'r Service,
    workload: &'r mut Workload,
    timings: &'r mut Timings,
}

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let service = Service::start(lab, "service").await?;
    let reviewer = json!({"name": "reviewer", "role": "apply", "unrestricted": true});
    let reviewer = service.post("/v1/tokens", reviewer).await?.member("token")?;
    let (mut routes, mut commands) = (Timings::default(), Timings::default());
    for Subject { mut workload, .. } in Subject::small_and_large(lab, &service).await? {
        for _ in 0..lab.options.runs {
            let mut round = Round { lab, service: &service, workload: &mut workload, timings: &mut routes };
            round.plans(&reviewer).await?;
            round.records().await?;
            Round { timings: &mut commands, ..round }.commands().await?;
        }
        let mut round = Round { lab, service: &service, workload: &mut workload, timings: &mut commands };
        round.command("destroy {stack} --yes --allow delete-data", "succeeded").await?;
        round.timings = &mut routes;
        round.call("Forget the stack, once", Method::DELETE, "/v1/stacks/{stack}", "").await?;
    }
    routes.print(&format!("Routes that write: the median of {} runs", lab.options.runs), None);
    commands.print(&format!("Commands: the median of {} runs, and `destroy` once", lab.options.runs), None);
    Ok(())
}

impl Round<'_> {
    fn add(&mut self, job: &str, took: Duration) {
        self.timings.add(job, self.workload.objects(), took);
    }

    async fn call(&mut self, job: &str, method: Method, path: &str, body: impl ToString) -> Result<Answer> {
        let request = self.service.request(method, &path.replace("{stack}", &self.workload.name));
        let answer = Answer::to(request.body(body.to_string())).await?;
        anyhow::ensure!(answer.status.is_success(), "{job} answered {}: {:.1000}", answer.status, answer.text);
        self.add(job, answer.took);
        Ok(answer)
    }

    async fn plans(&mut self, reviewer: &str) -> Result<()> {
        const PLANS: &str = "/v1/stacks/{stack}/plans";
        let (changing, manifests) = (self.workload.changing, self.workload.advance().yaml());
        let plan = self.call("Plan", Method::POST, PLANS, &manifests).await?;
        let id = plan.planned(0, changing, self.workload.objects() - changing)?;
        let approval = self.service.anonymous(Method::POST, &format!("/v1/plans/{id}/approvals")).bearer_auth(reviewer);
        self.add("Approve it", Answer::to(approval).await?.with(StatusCode::CREATED)?);
        self.call("Apply it", Method::POST, &format!("/v1/plans/{id}/apply"), "").await?.applied(changing)?;
        self.call("Plan an earlier revision", Method::POST, &format!("{PLANS}?revision=1"), "").await?;
        self.call("Plan reverting drift", Method::POST, &format!("{PLANS}?revision=current&revert=true"), "").await?;
        let id = self
            .call("Plan deleting everything", Method::POST, &format!("{PLANS}?destroy=true"), "")
            .await?
            .member("id")?;
        self.call("Discard that", Method::DELETE, &format!("/v1/plans/{id}"), "").await?;
        let misspelt = manifests.replacen("replicas:", "replica:", 1);
        let refusal = self.service.post(&PLANS.replace("{stack}", &self.workload.name), misspelt).await?;
        self.add("Refuse a misspelt field", refusal.with(StatusCode::UNPROCESSABLE_ENTITY)?);
        Ok(())
    }

    async fn records(&mut self) -> Result<()> {
        let settings = json!({"waitFor": [{"name": self.workload.tag(), "path": ".status"}]});
        self.call("Change the settings", Method::PATCH, "/v1/stacks/{stack}", settings).await?;
        let hook =
            json!({"name": "new", "kind": "generic", "stack": self.workload.name, "mode": "plan", "token": "reviewer"});
        let subscription = json!({"name": "new", "url": "http://receiver.invalid", "stacks": ["none"]});
        for (what, path, body, id) in [
            ("hold", "/v1/stacks/{stack}/holds", json!({"reason": "measuring"}), "id"),
            ("token", "/v1/tokens", json!({"name": "new", "role": "read"}), "name"),
            ("hook", "/v1/hooks", hook, "name"),
            ("subscription", "/v1/subscriptions", subscription, "name"),
        ] {
            let id = self.call(&format!("Make a {what}"), Method::POST, path, body).await?.member(id)?;
            self.call(&format!("Remove a {what}"), Method::DELETE, &format!("{path}/{id}"), "").await?;
        }
        Ok(())
    }

    /// It has to say `words`, once.
    async fn command(&mut self, line: &str, words: &str) -> Result<()> {
        let mut command = self.service.command(self.lab);
        command.current_dir(self.lab.path("")).args(line.replace("{stack}", &self.workload.name).split(' '));
        let took = tools::run(&mut command, &[0]).await?.saying(words, 1)?;
        self.add(&format!("`kubeplan {line}`"), took);
        Ok(())
    }

    async fn commands(&mut self) -> Result<()> {
        let summary = format!("Plan: {} to update", self.workload.changing);
        self.lab.write("apps.yaml", self.workload.advance().yaml())?;
        self.command("plan {stack} -f apps.yaml", &summary).await?;
        self.command("apply {stack} -f apps.yaml --yes", "succeeded").await?;
        self.lab.confirm(self.workload).await?;
        self.command("drift {stack}", ": drifted").await?;
        self.command("drift {stack} --fresh", ": drifted").await?;
        self.command("history {stack} --limit 1", "Revision ").await?;
        self.command("rollback {stack} --yes", &summary).await?;
        self.command("backup copy.db", "Wrote").await?;
        Ok(std::fs::remove_file(self.lab.path("copy.db"))?)
    }
}
