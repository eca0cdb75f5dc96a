//! A plan as a pull-request comment. Users' text appears only inside code fences.

use super::{
    lines::{Line, Tone},
    plan::{Block, blocks, consents, summary},
};
use crate::{model::Requirement, view::PlanView};

/// GitHub's limit for a comment.
pub const DEFAULT_LIMIT: usize = 65_536;
/// Room for the fences, the folds and the last lines.
const RESERVE: usize = 600;
/// A plan with more lines than this has its changes folded.
const UNFOLDED_LINES: usize = 60;

/// Lines in a code block that nothing in them can close. The sign comes first, for the colours.
pub fn fenced(lines: &[Line]) -> String {
    let longest = lines.iter().flat_map(|line| line.text.split(|c| c != '`').map(str::len)).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{}{fence}\n", lines.iter().map(row).collect::<String>())
}

fn row(line: &Line) -> String {
    let sign = if line.tone == Tone::Changed { '!' } else { line.tone.sign().unwrap_or(' ') };
    format!("{sign} {}{}", "  ".repeat(line.depth), line.text).trim_end().to_owned() + "\n"
}

/// Backticks count thrice, since each may lengthen both fences.
fn cost(lines: &[Line]) -> usize {
    lines.iter().map(|line| row(line).len() + 2 * line.text.matches('`').count()).sum()
}

/// As many lines as fit, and a note of how many did not.
fn fit(lines: Vec<Line>, room: &mut usize) -> Vec<Line> {
    let total = lines.len();
    let fits = |line: &Line| room.checked_sub(cost(std::slice::from_ref(line))).map(|left| *room = left).is_some();
    let mut kept: Vec<_> = lines.into_iter().take_while(fits).collect();
    kept.extend((kept.len() < total).then(|| Tone::Note.at(0, format!("and {} more", total - kept.len()))));
    kept
}

/// The summary and the consents always stay. Then come warnings, each object's heading, and as
/// many diffs as fit in `limit` characters, shortest first.
pub fn plan(plan: &PlanView, limit: usize, link: Option<&str>) -> String {
    let mut text = format!("### Plan for `{}` on `{}`\n\n**{}**\n", plan.stack, plan.cluster, summary(&plan.summary));
    let link = link.map(|link| format!(" · [Review](<{link}>)")).unwrap_or_default();
    let footer = format!("\nPlan `{}` ({}) · digest `{}`{link}\n", plan.id, plan.status, plan.digest);
    let mut room = limit.saturating_sub(text.len() + footer.len() + RESERVE);
    let flush = |lines: Vec<Line>| lines.into_iter().map(|line| line.tone.at(0, &line.text)).collect::<Vec<_>>();
    let warnings = plan.warnings().iter().map(|warning| Tone::Warning.at(0, &warning.message)).collect();
    for (title, lines, share) in [
        (
            format!("**Needs consent:** `allow={}`", Requirement::allow(plan.requires())),
            flush(consents(plan.requires())),
            2,
        ),
        ("**Warnings**".to_owned(), warnings, 4),
    ] {
        if !lines.is_empty() {
            let mut part = room / share;
            text += &format!("\n{title}\n\n{}", fenced(&fit(lines, &mut part)));
            room -= room / share - part;
        }
    }
    let blocks = blocks(plan);
    if blocks.is_empty() {
        return text + &footer;
    }
    let headings = fit(blocks.iter().map(|block| block.heading.clone()).collect(), &mut room);
    let is_whole = headings.len() == blocks.len()
        && headings.last().map(|line| &line.text) == blocks.last().map(|block| &block.heading.text);
    // With no room for all the headings, there is none for a diff.
    let mut bodies: Vec<_> = blocks.iter().filter(|_| is_whole).map(Block::body).collect();
    let mut by_size: Vec<_> = bodies.iter_mut().map(|body| (cost(body), body)).collect();
    by_size.sort_by_key(|(cost, _)| *cost);
    let mut cut = 0;
    for (cost, body) in by_size {
        match room.checked_sub(cost) {
            Some(left) => room = left,
            None => cut += usize::from(!std::mem::take(body).is_empty()),
        }
    }
    let lines: Vec<_> = match is_whole {
        true => {
            headings.into_iter().zip(bodies).flat_map(|(heading, body)| std::iter::once(heading).chain(body)).collect()
        }
        false => headings,
    };
    text += &match lines.len() > UNFOLDED_LINES {
        true => format!("\n<details><summary>Show the changes</summary>\n\n{}\n</details>\n", fenced(&lines)),
        false => format!("\n{}", fenced(&lines)),
    };
    if cut > 0 || !is_whole {
        text += &format!("\nSome diffs did not fit here. `GET /v1/plans/{}` has them all.\n", plan.id);
    }
    text + &footer
}
