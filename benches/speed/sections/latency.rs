//! A first plan and apply when the API server is far away, as real ones are.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::Result;
use reqwest::Method;

use super::kubectl::Rivals;
use crate::{
    bare::Bare,
    lab::Lab,
    proxy::Proxy,
    report::{Race, Samples, time},
    service::Service,
    tools::Kubectl,
    workload::Workload,
};

const ROUND_TRIP: Duration = Duration::from_millis(30);

pub async fn run(lab: &Lab<'_>) -> Result<()> {
    let near = lab.sandbox.server();
    let proxy = Proxy::start(near.trim_start_matches("https://").parse()?, ROUND_TRIP).await?;
    let far = format!("https://{}", proxy.address);
    let kubeconfig = lab.write("far.kubeconfig", fs::read_to_string(lab.sandbox.kubeconfig())?.replace(&near, &far))?;
    let service = Service::start_with(lab, "service", &kubeconfig).await?;
    let kubectl = Kubectl { lab, kubeconfig: &kubeconfig };

    let rivals = Rivals { service, kubectl, bare: Bare { lab, server: far.clone() } };
    rivals.install("warm", 1, 0).await?;

    let (runs, workload) = (lab.options.slow_runs(), Workload::new("", lab.options.scaled(200), 0));
    let [heat, _] = rivals.first_installs(runs, workload.apps).await?;
    let race = Race::new(&format!("With {ROUND_TRIP:?} of round trip: the median of {runs} runs, and their range"));
    race.row(&format!("First plan and apply of {} objects", workload.objects()), "apply", &heat, 8.0);
    let (direct, proxied) = (time(ping(lab, &near).await?), time(ping(lab, &far).await?));
    println!("\nA small request takes {proxied} through the proxy, and {direct} without it.");
    Ok(())
}

async fn ping(lab: &Lab<'_>, server: &str) -> Result<Duration> {
    let mut samples = Samples::default();
    for _ in 0..15 {
        let start = Instant::now();
        lab.request(Method::GET, format!("{server}/version")).send().await?.error_for_status()?.bytes().await?;
        samples.push(start.elapsed());
    }
    Ok(samples.median())
}
