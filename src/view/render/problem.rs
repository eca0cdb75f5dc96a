//! An error as lines.

use super::{
    history,
    lines::{Line, Tone},
    plan::consents,
};
use crate::{model::Failure, view::Problem};

pub fn problem(problem: &Problem) -> Vec<Line> {
    let failure = &problem.failure;
    let mut lines = problem.apply.as_ref().map(history::apply).unwrap_or_default();
    lines.push(Tone::Heading.at(0, format!("Error ({}): {}", failure.code, failure.detail)));
    lines.extend(problem_details(failure));
    lines.extend(failure.plan.map(|plan| Tone::Plain.at(0, format!("The plan is {plan}."))));
    lines
}

/// The objects and fields that an error is about.
pub fn problem_details(failure: &Failure) -> Vec<Line> {
    let mut lines = Vec::new();
    for error in &failure.errors {
        let place = match (&error.file, error.line) {
            (Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (file, line) => file.clone().or(line.map(|line| format!("line {line}"))),
        };
        let parts = place
            .into_iter()
            .chain(error.object.as_ref().map(ToString::to_string))
            .chain(error.path.as_ref().map(ToString::to_string));
        lines.push(Tone::Warning.at(1, parts.chain([error.message.clone()]).collect::<Vec<_>>().join(": ")));
    }
    lines.extend(consents(&failure.requires));
    for changed in &failure.changed {
        lines.push(Tone::Warning.at(1, format!("{} {}", changed.object, changed.message)));
        lines.extend(changed.paths.iter().map(|path| Tone::Changed.at(2, path.to_string())));
    }
    lines
}
