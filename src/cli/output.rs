//! What the commands print. The result goes to standard output, and all else to standard error, so
//! that with `-o json` standard output is exactly one document.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use clap::{Args, ColorChoice, ValueEnum};
use serde::Serialize;

use crate::{
    model::{Code, Failure, Requirement},
    view::{
        Problem,
        render::{self, Line, Tone},
    },
};

#[derive(Clone, Copy, Args)]
pub struct Output {
    /// The form of the result
    #[arg(short = 'o', long = "output", value_enum, default_value_t = Format::Text)]
    pub format: Format,
    /// With auto: on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value_t = ColorChoice::Auto)]
    color: ColorChoice,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

/// A reader that has seen enough, as `head` does, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write the result"),
    }
}

impl Output {
    pub fn result<T: Serialize>(self, view: &T, lines: impl FnOnce(&T) -> Vec<Line>) -> anyhow::Result<()> {
        print(&match self.format {
            Format::Text => self.paint(&lines(view), &io::stdout()),
            Format::Json => json(view)?,
            Format::Markdown => render::fenced(&lines(view)),
        })
    }

    pub fn remark(self, lines: &[Line]) {
        // There is nowhere left to report that standard error is closed.
        let _ = io::stderr().write_all(self.paint(lines, &io::stderr()).as_bytes());
    }

    pub fn say(self, text: impl AsRef<str>) {
        self.remark(&[Tone::Plain.at(0, text)]);
    }

    pub fn refusal(self, problem: &Problem) -> anyhow::Result<()> {
        self.remark(&render::problem(problem));
        if let Some(advice) = advice(&problem.failure) {
            self.say(advice);
        }
        if self.format == Format::Text { Ok(()) } else { self.result(problem, render::problem) }
    }

    fn paint(self, lines: &[Line], stream: &impl IsTerminal) -> String {
        let is_coloured = match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                stream.is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                    && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
            }
        };
        if is_coloured { lines.iter().map(coloured).collect() } else { render::plain(lines) }
    }
}

/// JSON may hold DEL and the C1 controls as they are, and some terminals obey those.
fn json(view: &impl Serialize) -> anyhow::Result<String> {
    let mut safe = String::new();
    for c in serde_json::to_string_pretty(view)?.chars() {
        if c.is_control() && c != '\n' { safe += &format!("\\u{:04x}", u32::from(c)) } else { safe.push(c) }
    }
    Ok(safe + "\n")
}

fn coloured(line: &Line) -> String {
    let style = match line.tone {
        Tone::Plain => return format!("{line}\n"),
        Tone::Heading => "1",
        Tone::Added => "32",
        Tone::Removed => "31",
        Tone::Changed => "33",
        Tone::Note => "36",
        Tone::Warning => "35",
    };
    let (whole, weight) = (line.to_string(), if line.depth == 0 { "1;" } else { "" });
    match line.old_and_new().zip(whole.strip_suffix(&line.text)) {
        Some(([head, old, arrow, new, tail], sign)) => {
            format!("\x1b[{style}m{sign}{head}\x1b[31m{old}\x1b[0m{arrow}\x1b[32m{new}\x1b[36m{tail}\x1b[0m\n")
        }
        None => format!("\x1b[{weight}{style}m{whole}\x1b[0m\n"),
    }
}

/// The service words its remedies for HTTP. These are the same, as commands.
fn advice(failure: &Failure) -> Option<String> {
    match (failure.code, failure.plan) {
        (Code::ConsentRequired, Some(plan)) => Some(format!(
            "To consent: kubeplan apply --plan {plan}, with --allow {}",
            Requirement::allow(&failure.requires)
        )),
        (Code::ApprovalRequired, Some(plan)) => Some(format!("Once it is approved: kubeplan apply --plan {plan}")),
        (Code::Unauthenticated, _) => Some("The token comes from KUBEPLAN_TOKEN, or from --token-file.".to_owned()),
        _ => None,
    }
}
