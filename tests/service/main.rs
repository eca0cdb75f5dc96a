//! Black-box tests: the real binary against a real control plane, which the tests start themselves.
//! `support` explains how to write one.

mod access;
mod applies;
mod cases;
mod cli;
mod docs;
mod drift;
mod hooks;
mod notifications;
mod operations;
mod pages;
mod plans;
mod sandbox;
mod seeded;
mod support;
