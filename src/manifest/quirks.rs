//! Where one kind needs more than the general rules. Each quirk names the case in `tests/cases`
//! that shows the need for it.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};

use super::{Flaw, Schema};
use crate::object::{
    LAST_APPLIED, Literal, ObjectRef, Path, STACK_LABEL, StackName, Step, is_blank, kinds::*, strip_server_fields,
};

/// Manifests saved from a cluster carry what only the cluster may set. [exported-metadata,
/// exported-secret-annotation, exported-deployment]
pub(super) fn clean(object: &ObjectRef, manifest: &mut Value) {
    strip_server_fields(manifest);
    let counter = match () {
        () if object.is(DEPLOYMENT) => "deployment.kubernetes.io/revision",
        () if object.is(DAEMON_SET) => "deprecated.daemonset.template.generation",
        () => LAST_APPLIED,
    };
    let Some(Value::Object(metadata)) = manifest.get_mut("metadata") else { return };
    metadata.remove("namespace");
    for (field, name) in [("annotations", LAST_APPLIED), ("annotations", counter), ("labels", STACK_LABEL)] {
        let map = metadata.get_mut(field).and_then(Value::as_object_mut);
        if map.is_some_and(|map| map.remove(name).is_some() && map.is_empty()) {
            metadata.remove(field);
        }
    }
}

/// What a manifest declares, spelt as the server stores it.
pub fn declare(object: &ObjectRef, mut manifest: Value, schema: Option<Schema<'_>>) -> Result<Value, Vec<Flaw>> {
    let mut flaws = check_string_maps(&manifest);
    if object.is(SECRET) {
        flaws.extend(fold_string_data(&mut manifest));
    }
    for path in blanks(object, &manifest) {
        path.remove(&mut manifest);
    }
    if let Some(schema) = schema {
        schema.drop_nulls(&mut manifest);
    }
    if let Some(namespace) = &object.namespace {
        Path::fields(&["metadata", "namespace"]).set(&mut manifest, namespace.as_str().into());
    }
    if flaws.is_empty() { Ok(manifest) } else { Err(flaws) }
}

/// The body of the server-side apply for what a manifest declares.
pub fn request(object: &ObjectRef, declared: &Value, stack: &StackName) -> Value {
    let mut request = declared.clone();
    inherit_template_labels(object, &mut request);
    send_both_account_fields(object, &mut request);
    stack_label().set(&mut request, stack.as_str().into());
    request
}

pub fn stack_label() -> Path {
    Path::fields(&["metadata", "labels", STACK_LABEL])
}

/// The server would repeat a mistyped value in its error, and a Secret's annotations may be secret.
fn check_string_maps(manifest: &Value) -> Vec<Flaw> {
    ["labels", "annotations"]
        .iter()
        .flat_map(|field| non_strings(&Path::fields(&["metadata", field]), manifest))
        .collect()
}

fn non_strings(path: &Path, manifest: &Value) -> Vec<Flaw> {
    match path.get(manifest) {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Object(map)) => (map.iter().filter(|(_, value)| !value.is_string() && !value.is_null()))
            .map(|(key, _)| Flaw::at(&path.join(Step::field(key)), "The value must be text. Put quotes around it."))
            .collect(),
        Some(_) => vec![Flaw::at(path, "This must be a map of names to text.")],
    }
}

/// A key that leaves `stringData` would stay in the Secret, so `data` is always sent. Values are
/// checked here because the server's errors repeat them. [secret-stringdata-key-removed,
/// secret-value-in-error]
fn fold_string_data(secret: &mut Value) -> Vec<Flaw> {
    let (data, string_data) = (Path::fields(&["data"]), Path::fields(&["stringData"]));
    let mut flaws = [non_strings(&data, secret), non_strings(&string_data, secret)].concat();
    for (key, value) in secret["data"].as_object().into_iter().flatten() {
        let decoder = base64::engine::GeneralPurpose::new(
            &base64::alphabet::STANDARD,
            base64::engine::general_purpose::PAD.with_decode_allow_trailing_bits(true),
        );
        if value.as_str().is_some_and(|text| decoder.decode(text.replace(['\r', '\n'], "")).is_err()) {
            flaws.push(Flaw::at(
                &data.join(Step::field(key)),
                "The value is not base64. Encode it, or put it under stringData.",
            ));
        }
    }
    if let Some(Value::Object(plain)) = string_data.remove(secret) {
        for (key, value) in plain {
            data.join(Step::Field(key)).set(secret, BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into());
        }
    }
    flaws
}

/// Placeholders that a controller fills in. Sending one would wipe the controller's value.
/// [aggregated-cluster-role, ca-bundle-injected, bound-volume-fields]
pub fn blanks(object: &ObjectRef, manifest: &Value) -> Vec<Path> {
    let candidates = match () {
        () if object.is(CLUSTER_ROLE) && manifest["aggregationRule"].is_object() => vec![Path::fields(&["rules"])],
        () if object.is(CLAIM) => vec![Path::fields(&["spec", "volumeName"])],
        () if object.is(API_SERVICE) => vec![Path::fields(&["spec", "caBundle"])],
        () if object.is(CRD) => vec![Path::fields(&["spec", "conversion", "webhook", "clientConfig", "caBundle"])],
        () if object.is_any(&[MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS]) => {
            let bundle = |webhook: &Value| {
                let item = Step::Keys(vec![("name".to_owned(), Literal::of(&webhook["name"]))]);
                Path(vec![Step::field("webhooks"), item, Step::field("clientConfig"), Step::field("caBundle")])
            };
            manifest["webhooks"].as_array().into_iter().flatten().map(bundle).collect()
        }
        () => Vec::new(),
    };
    let is_placeholder = |value: &Value| is_blank(value) || value == "" || value == "Cg==";
    candidates.into_iter().filter(|path| path.get(manifest).is_some_and(is_placeholder)).collect()
}

/// Without labels these kinds inherit their template's, and the stack label would end that.
/// [job-keeps-labels]
fn inherit_template_labels(object: &ObjectRef, request: &mut Value) {
    let inherited = request["spec"]["template"]["metadata"]["labels"].clone();
    if object.is_any(&[JOB, REPLICATION_CONTROLLER])
        && is_blank(&request["metadata"]["labels"])
        && inherited.is_object()
    {
        Path::fields(&["metadata", "labels"]).set(request, inherited);
    }
}

/// Where a kind keeps the template of its pods. A Pod is its own.
pub fn pod_template(object: &ObjectRef) -> Option<Path> {
    let fields: &[&str] = match () {
        () if object.is_any(WORKLOADS) || object.is(JOB) => &["spec", "template"],
        () if object.is(CRON_JOB) => &["spec", "jobTemplate", "spec", "template"],
        () if object.is(POD_TEMPLATE) => &["template"],
        () if object.is(POD) => &[],
        () => return None,
    };
    Some(Path::fields(fields))
}

/// The server copies each of these to the other, so one that is removed comes back unless the
/// stack owns both. [service-account-name-removed]
fn send_both_account_fields(object: &ObjectRef, request: &mut Value) {
    let spec =
        pod_template(object).and_then(|template| template.join(Step::field("spec")).get_mut(request)?.as_object_mut());
    let Some(spec) = spec else { return };
    let fields = ["serviceAccountName", "serviceAccount"];
    let named =
        |field: &&str| spec.get(*field).filter(|name| name.as_str().is_some_and(|name| !name.is_empty())).cloned();
    if let Some(account) = fields.iter().find_map(named) {
        spec.extend(fields.map(|field| (field.to_owned(), account.clone())));
    }
}

/// The alias that must go with a field, since an earlier deployer may have owned only one of the
/// two. [adopt-from-applier]
pub fn alias_of(path: &Path) -> Option<Path> {
    path.0.last()?.is_field("serviceAccountName").then(|| path.parent().join(Step::field("serviceAccount")))
}

/// The count that stays as it is live when a manifest stops declaring it.
/// [replicas-handed-to-autoscaler]
pub fn replicas(object: &ObjectRef) -> Option<Path> {
    object
        .is_any(&[DEPLOYMENT, STATEFUL_SET, REPLICA_SET, REPLICATION_CONTROLLER])
        .then(|| Path::fields(&["spec", "replicas"]))
}

/// Losing these at adoption would cut the object off from its controller or its owner.
/// [adopt-keeps-finalizer]
pub fn outlives_deployers() -> [Path; 2] {
    ["finalizers", "ownerReferences"].map(|field| Path::fields(&["metadata", field]))
}

/// Removing the annotation of `kubectl rollout restart` would restart the pods again.
/// [rollout-restart]
pub fn is_restart_stamp(path: &Path) -> bool {
    path.0.last().is_some_and(|step| step.is_field("kubectl.kubernetes.io/restartedAt"))
}

/// The cluster removes such a Job, as its manifest asks. [job-removed-by-ttl]
pub fn expires(object: &ObjectRef, snapshot: &Value) -> bool {
    object.is(JOB) && snapshot["spec"]["ttlSecondsAfterFinished"].is_number()
}

/// The server ignores the removal of `clusterIP: None`. [headless-service-unset]
pub fn is_ignored_by_server(object: &ObjectRef, request: &Value, live: &Value) -> bool {
    let unset = |value: &Value| is_blank(value) || value == "";
    let spec = &request["spec"];
    object.is(SERVICE)
        && live["spec"]["clusterIP"] == "None"
        && unset(&spec["clusterIP"])
        && unset(&spec["clusterIPs"])
        && spec["type"] != "ExternalName"
}

/// A claim that may not be resized is an error: replacing it would lose the data that the resize
/// was for. [claim-resize-refused]
pub fn size_of_claim(object: &ObjectRef) -> Option<Path> {
    object.is(CLAIM).then(|| Path::fields(&["spec", "resources", "requests", "storage"]))
}

/// A StatefulSet that keeps its selector leaves its pods and claims to its successor.
/// [statefulset-takes-claims]
pub fn orphans_on_replace(object: &ObjectRef, request: &Value, live: &Value) -> bool {
    let selector = |set: &Value| -> Map<String, Value> {
        let parts = set["spec"]["selector"].as_object().into_iter().flatten();
        parts.filter(|(_, part)| !is_blank(part)).map(|(name, part)| (name.clone(), part.clone())).collect()
    };
    object.is(STATEFUL_SET) && selector(request) == selector(live)
}

/// With `whenScaled: Delete`, an ordinal that goes takes its claims along. They are named by runs,
/// as in `data-db-1 to data-db-4`. [statefulset-scaled-down]
pub fn claims_lost_by_scaling(object: &ObjectRef, live: &Value, forecast: &Value) -> Vec<String> {
    if !object.is(STATEFUL_SET) || forecast["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] != "Delete" {
        return Vec::new();
    }
    let [old, new] = [live, forecast].map(|set| {
        let start = set["spec"]["ordinals"]["start"].as_i64().unwrap_or(0);
        start..start.saturating_add(set["spec"]["replicas"].as_i64().unwrap_or(1))
    });
    let lost = [old.start..old.end.min(new.start), old.start.max(new.end)..old.end];
    let mut runs = Vec::new();
    for template in forecast["spec"]["volumeClaimTemplates"].as_array().into_iter().flatten() {
        let claim = |ordinal| {
            format!("{}-{}-{ordinal}", template["metadata"]["name"].as_str().unwrap_or_default(), object.name)
        };
        runs.extend(lost.iter().filter(|run| !run.is_empty()).map(|run| match run.end - 1 {
            last if last == run.start => claim(last),
            last => format!("{} to {}", claim(run.start), claim(last)),
        }));
    }
    runs
}

fn is_requested(value: &Value) -> bool {
    !is_blank(value) && value != "" && value != 0
}

/// A dry run allocates nothing, and answers with the same stand-ins each time.
/// [service-type-change]
pub fn allocated(object: &ObjectRef, request: &Value, live: Option<&Value>, forecast: &Value) -> Vec<Path> {
    if !object.is(SERVICE) {
        return Vec::new();
    }
    let is_given = |path: &Path| path.get(request).is_some_and(is_requested);
    let addresses = ["clusterIP", "clusterIPs"].map(|field| Path::fields(&["spec", field]));
    let mut paths = if addresses.iter().any(is_given) { Vec::new() } else { addresses.to_vec() };
    paths.push(Path::fields(&["spec", "healthCheckNodePort"]));
    for port in forecast["spec"]["ports"].as_array().into_iter().flatten() {
        let keys = ["port", "protocol"].map(|key| (key.to_owned(), Literal::of(&port[key]))).to_vec();
        let inherited = live.and_then(|live| live["spec"]["ports"].as_array()).into_iter().flatten();
        if !inherited.into_iter().any(|old| old["name"] == port["name"] && old["nodePort"] == port["nodePort"]) {
            paths.push(Path::fields(&["spec", "ports"]).join(Step::Keys(keys)).join(Step::field("nodePort")));
        }
    }
    paths.retain(|path| {
        let value = path.get(forecast);
        value.is_some() && !is_given(path) && value != live.and_then(|live| path.get(live))
    });
    paths
}

/// These get a random part in every dry run, webhooks or no webhooks. [job-removed-by-ttl,
/// pod-needs-service-account]
pub fn is_randomised(object: &ObjectRef) -> bool {
    object.is_any(&[JOB, POD])
}

/// What a Service asks for that no other may have. Dry runs do not see each other.
/// [node-port-claimed-twice]
pub fn exclusive_claims(object: &ObjectRef, request: &Value) -> Vec<(Path, String)> {
    if !object.is(SERVICE) {
        return Vec::new();
    }
    let spec = Path::fields(&["spec"]);
    let places = [
        (spec.join(Step::field("ports")).join(Step::Any).join(Step::field("nodePort")), "node port"),
        (spec.join(Step::field("healthCheckNodePort")), "node port"),
        (spec.join(Step::field("clusterIP")), "cluster IP"),
    ];
    let claim = |path: Path, what: &str| {
        let value = path.get(request).filter(|value| is_requested(value) && *value != "None")?;
        Some((path, format!("{what} {value}")))
    };
    places
        .iter()
        .flat_map(|(pattern, what)| pattern.expand(request).into_iter().filter_map(|path| claim(path, what)))
        .collect()
}

/// Kubernetes puts these in every new Namespace. [new-namespace-default-account]
pub fn comes_with_namespace(object: &ObjectRef) -> bool {
    object.is(SERVICE_ACCOUNT) && object.name == "default" || object.is(CONFIG_MAP) && object.name == "kube-root-ca.crt"
}

/// Deleting one of these destroys data that no manifest brings back.
pub fn holds_data(object: &ObjectRef) -> bool {
    object.is_any(&[NAMESPACE, CRD, VOLUME, CLAIM])
}
