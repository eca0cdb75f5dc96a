//! Random histories, checked against a model. A run is short and has a fixed seed unless
//! `KUBEPLAN_SEED` and each test's variable for its rounds say otherwise.

mod faults;
mod promises;

use fastrand::Rng;

fn seeded() -> Rng {
    let seed = crate::support::setting("KUBEPLAN_SEED", 1);
    println!("KUBEPLAN_SEED={seed}");
    Rng::with_seed(seed)
}
