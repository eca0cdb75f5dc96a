//! From a submission to a plan, and from that plan to the cluster.

mod applying;
mod bodies;
mod consent;
mod containers;
mod errors;
mod forecast;
mod helm;
mod meanwhile;
mod rendering;
mod rules;
mod staleness;

use crate::support::{Cluster, Proxy, TestApp};

/// A service whose every request to the cluster is recorded.
fn observed() -> (Proxy, TestApp) {
    let proxy = Proxy::to(&Cluster::shared());
    let app = TestApp::setup().through(&proxy).start();
    (proxy, app)
}
