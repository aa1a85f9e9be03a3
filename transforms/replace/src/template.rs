//! What a match is replaced with.

use std::cell::RefCell;
use std::ops::Range;

use cofferdam_sdk::Result;
use regex_automata::PatternID;
use regex_automata::util::captures::GroupInfo;
use regex_syntax::hir::{Hir, HirKind};

use crate::finder::Finder;
use crate::rewrite::{Rewrite, SHORT};

pub(crate) struct Template {
    parts: Vec<Part>,
    /// Whether some group's place can be had only from the regex engine.
    needs_engine: bool,
    has_groups: bool,
}

enum Part {
    /// Text, padded so that it can be copied in one step, and its length.
    Text(Vec<u8>, usize),
    /// A group's number and, if they are the same in every ASCII match, its ends.
    Group(usize, Option<[Edge; 2]>),
}

/// A position within a match.
#[derive(Clone, Copy)]
enum Edge {
    FromStart(usize),
    FromEnd(usize),
}

fn text(text: &str) -> Part {
    Part::Text([text.as_bytes(), &[0; SHORT]].concat(), text.len())
}

impl Template {
    pub fn literal(with: &str) -> Self {
        Self { parts: vec![text(with)], needs_engine: false, has_groups: false }
    }

    /// Reads `$1` and `${name}` as the regex crate does, but refuses a group that the pattern
    /// lacks, which the crate would silently replace with nothing.
    pub fn parse(with: &str, hir: &Hir, groups: &GroupInfo) -> Result<Self> {
        let (mut parts, mut rest, unknown) = (Vec::new(), String::new(), RefCell::new(None));
        let push_group = |group: usize, before: &mut String| {
            if group >= groups.group_len(PatternID::ZERO) {
                unknown.replace(Some(group.to_string()));
            }
            parts.extend([text(&std::mem::take(before)), Part::Group(group, edges(hir, group, Some(0), Some(0)))]);
        };
        let find_name = |name: &str| {
            groups.to_index(PatternID::ZERO, name).or_else(|| unknown.replace(Some(name.to_owned())).and(None))
        };
        regex_automata::util::interpolate::string(with, push_group, find_name, &mut rest);
        if let Some(name) = unknown.take() {
            return Err(format!("the regex has no group `{name}`; write `${{1}}x` for a group before a letter or digit, and `$$` for a dollar sign").into());
        }
        let has_groups = !parts.is_empty();
        if let Some(group) =
            (1..groups.group_len(PatternID::ZERO)).find(|group| !has_groups && with.contains(&format!("\\{group}")))
        {
            return Err(format!("a group is written `${group}`, not `\\{group}`").into());
        }
        parts.push(text(&rest));
        parts.retain(|part| !matches!(part, Part::Text(_, 0)));
        Ok(Self { needs_engine: parts.iter().any(|part| matches!(part, Part::Group(_, None))), has_groups, parts })
    }

    /// Replaces the match `found` in `text`, which is the row `row`.
    #[inline]
    pub fn replace(
        &self,
        row: usize,
        text: &[u8],
        found: Range<usize>,
        finder: &mut Finder,
        rewrite: &mut Rewrite<'_>,
    ) {
        let ask_engine = self.needs_engine || (self.has_groups && !text[found.clone()].is_ascii());
        let captures = ask_engine.then(|| finder.captures(text, found.clone()));
        rewrite.cut(row, found.clone());
        for part in &self.parts {
            match (part, captures) {
                (Part::Text(padded, len), _) => rewrite.insert(padded, *len),
                (Part::Group(group, _), Some(captures)) => {
                    rewrite.repeat(row, captures.get_group(*group).map_or(0..0, |span| span.range()))
                }
                (Part::Group(_, edges), None) => {
                    let [start, end] = edges.expect("without edges the engine is asked").map(|edge| match edge {
                        Edge::FromStart(bytes) => found.start + bytes,
                        Edge::FromEnd(bytes) => found.end - bytes,
                    });
                    rewrite.repeat(row, start..end);
                }
            }
        }
    }
}

/// The ends of `group` within `hir`, around which the match has `before` and `after` more bytes.
fn edges(hir: &Hir, group: usize, before: Option<usize>, after: Option<usize>) -> Option<[Edge; 2]> {
    match hir.kind() {
        _ if group == 0 => Some([Edge::FromStart(0), Edge::FromEnd(0)]),
        HirKind::Capture(capture) if capture.index as usize == group => {
            let beyond = |bytes: Option<usize>| Some(bytes? + ascii_len(hir)?);
            Some([
                before.map(Edge::FromStart).or(beyond(after).map(Edge::FromEnd))?,
                after.map(Edge::FromEnd).or(beyond(before).map(Edge::FromStart))?,
            ])
        }
        HirKind::Capture(capture) => edges(&capture.sub, group, before, after),
        HirKind::Concat(parts) => {
            (0..parts.len()).filter(|at| parts[*at].properties().explicit_captures_len() > 0).find_map(|at| {
                let beyond = |bytes: Option<usize>, parts: &[Hir]| parts.iter().map(ascii_len).chain([bytes]).sum();
                edges(&parts[at], group, beyond(before, &parts[..at]), beyond(after, &parts[at + 1..]))
            })
        }
        _ => None,
    }
}

/// The length of every ASCII match of `hir`, if they all have the same.
fn ascii_len(hir: &Hir) -> Option<usize> {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => Some(0),
        HirKind::Literal(literal) => Some(literal.0.len()),
        HirKind::Class(_) => Some(1),
        HirKind::Repetition(repeat) => {
            ascii_len(&repeat.sub)?.checked_mul(repeat.max.filter(|max| *max == repeat.min)? as usize)
        }
        HirKind::Capture(group) => ascii_len(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(ascii_len).sum(),
        HirKind::Alternation(choices) => choices.iter().map(ascii_len).reduce(|a, b| a.filter(|_| a == b))?,
    }
}
