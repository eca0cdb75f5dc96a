//! Black-box tests: the real binary against a real control plane, which the tests start themselves.
//! `support` explains how to write one.

mod cases;
mod cli;
mod docs;
mod hooks;
mod notifications;
mod pages;
mod plans;
mod sandbox;
mod seeded;
mod support;
