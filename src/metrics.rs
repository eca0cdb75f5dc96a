//! Prometheus metrics. No label ever holds text from a manifest.

use std::sync::LazyLock;

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Registry,
    pub requests: Family<Labels<3>, Counter>,
    pub request_seconds: Family<Labels<2>, Histogram>,
    pub applies: Family<Labels<2>, Counter>,
    pub cluster_requests: Family<Labels<3>, Counter>,
    pub drifted_objects: Family<Labels<2>, Gauge>,
    pub watches: Family<Labels<2>, Gauge>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let mut metrics = Metrics {
        registry: Registry::with_prefix("kubeplan"),
        requests: Family::default(),
        request_seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 9))),
        applies: Family::default(),
        cluster_requests: Family::default(),
        drifted_objects: Family::default(),
        watches: Family::default(),
    };
    let registry = &mut metrics.registry;
    registry.register("http_requests", "Requests answered", metrics.requests.clone());
    registry.register("http_request_duration_seconds", "Time until the answer began", metrics.request_seconds.clone());
    registry.register("applies", "Applies that ended", metrics.applies.clone());
    registry.register(
        "cluster_requests",
        "Calls to API servers; status 0 is no answer",
        metrics.cluster_requests.clone(),
    );
    registry.register("drifted_objects", "Objects that have drifted", metrics.drifted_objects.clone());
    registry.register("watches", "Watches by their health", metrics.watches.clone());
    metrics
});

impl Metrics {
    pub fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}
