//! The API server's own limit: only the requests that a job cannot do without, sent by a client that has
//! its bodies ready, and neither decodes nor stores the answers.

use std::{
    collections::{BTreeSet, HashMap},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kubeplan::{
    cluster::CONCURRENCY,
    manifest::{Limits, read},
    object::{ObjectRef, kinds},
};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::{lab::Lab, workload::Workload};

const METADATA: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const JSON: &str = "application/json";

pub struct Bare<'l> {
    pub lab: &'l Lab<'l>,
    pub server: String,
}

struct Object {
    name: ObjectRef,
    manifest: Value,
    /// As in `/apis/apps/v1`.
    root: String,
    plural: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Write {
    Real,
    DryRun,
}

impl<'l> Bare<'l> {
    pub fn new(lab: &'l Lab<'l>) -> Self {
        Self { lab, server: lab.sandbox.server() }
    }

    /// A list of metadata for each kind, and a dry run of each object that changes.
    pub async fn plan(&self, workload: &Workload) -> Result<Duration> {
        let objects = self.objects(&workload.yaml()).await?;
        let dry_runs = changing(workload, &objects).map(|object| self.apply(object, Write::DryRun));
        send(self.lists(&objects, METADATA).chain(dry_runs)).await
    }

    /// The same, and then the writes.
    pub async fn update(&self, workload: &Workload) -> Result<Duration> {
        let objects = self.objects(&workload.yaml()).await?;
        let writes = changing(workload, &objects).map(|object| self.apply(object, Write::Real));
        Ok(self.plan(workload).await? + send(writes).await?)
    }

    /// A list of whole objects for each kind, and a dry run of every object.
    pub async fn plan_in_full(&self, workload: &Workload) -> Result<Duration> {
        let objects = self.objects(&workload.yaml()).await?;
        send(self.lists(&objects, JSON).chain(objects.iter().map(|object| self.apply(object, Write::DryRun)))).await
    }

    /// A dry run of every object, in a namespace that exists.
    pub async fn first_plan(&self, workload: &Workload) -> Result<Duration> {
        let objects = self.objects(&Workload { name: "default".to_owned(), ..workload.clone() }.yaml()).await?;
        send(objects.iter().map(|object| self.apply(object, Write::DryRun))).await
    }

    /// The Namespace, and then every other object.
    pub async fn first_apply(&self, workload: &Workload) -> Result<Duration> {
        let objects = self.objects(&workload.yaml()).await?;
        let mut writes = objects.iter().map(|object| self.apply(object, Write::Real));
        Ok(send(writes.by_ref().take(1)).await? + send(writes).await?)
    }

    /// A list of metadata for each kind.
    pub async fn look(&self, manifests: &str) -> Result<Duration> {
        send(self.lists(&self.objects(manifests).await?, METADATA)).await
    }

    async fn objects(&self, manifests: &str) -> Result<Vec<Object>> {
        let (mut objects, mut served) = (Vec::new(), HashMap::<String, Value>::new());
        for document in read(manifests.as_bytes(), Limits::default())?.documents {
            let (name, manifest) = (document.object, document.manifest.unpack());
            let root = format!("/{}/{}", if name.group().is_empty() { "api" } else { "apis" }, name.api_version);
            if !served.contains_key(&root) {
                let answer = self.lab.request(Method::GET, format!("{}{root}", self.server)).send().await?;
                served.insert(root.clone(), answer.error_for_status()?.json().await?);
            }
            let resources = served[&root]["resources"].as_array().into_iter().flatten();
            let names = resources.filter(|it| it["kind"] == name.kind).filter_map(|it| it["name"].as_str());
            let plural = names.min_by_key(|name| name.len()).context("a kind that is not served")?.to_owned();
            objects.push(Object { name, manifest, root, plural });
        }
        Ok(objects)
    }

    fn collection(&self, Object { name, root, plural, .. }: &Object) -> String {
        let place = name.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("{}{root}{place}/{plural}", self.server)
    }

    fn lists(&self, objects: &[Object], accept: &'static str) -> impl Iterator<Item = RequestBuilder> {
        let list = |object: &Object| match object.name.is(kinds::NAMESPACE) {
            true => format!("{}?fieldSelector=metadata.name%3D{}", self.collection(object), object.name.name),
            false => self.collection(object),
        };
        let urls: BTreeSet<_> = objects.iter().map(list).collect();
        urls.into_iter().map(move |url| self.lab.request(Method::GET, url).header("accept", accept))
    }

    fn apply(&self, object: &Object, write: Write) -> RequestBuilder {
        let mut manifest = object.manifest.clone();
        if let Some(namespace) = &object.name.namespace {
            manifest["metadata"]["namespace"] = json!(namespace);
        }
        let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
        let (collection, name) = (self.collection(object), &object.name.name);
        let url = format!("{collection}/{name}?fieldManager=bare&force=true&fieldValidation=Ignore{dry_run}");
        let request = self.lab.request(Method::PATCH, url).header("content-type", "application/apply-patch+yaml");
        request.body(manifest.to_string())
    }
}

fn changing<'o>(workload: &Workload, objects: &'o [Object]) -> impl Iterator<Item = &'o Object> + use<'o> {
    objects.iter().filter(|object| object.name.is(kinds::DEPLOYMENT)).take(workload.changing)
}

async fn send(requests: impl Iterator<Item = RequestBuilder>) -> Result<Duration> {
    let (requests, start) = (requests.collect::<Vec<_>>(), Instant::now());
    let answers = stream::iter(requests).map(async |request| {
        let answer = request.send().await?;
        let (status, body) = (answer.status(), answer.bytes().await?);
        ensure!(status.is_success(), "the API server answered {status}: {:.500}", String::from_utf8_lossy(&body));
        Ok(())
    });
    answers.buffer_unordered(CONCURRENCY).try_collect::<()>().await.map(|()| start.elapsed())
}
