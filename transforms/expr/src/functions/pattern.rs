//! LIKE and regular expressions.

use std::cell::RefCell;

use cofferdam_sdk::Type;
use memchr::memmem::Finder;
use regex::{CaptureLocations, Match, Regex, RegexBuilder};

use super::case::lower;
use super::text::write;
use super::{Overload, planned};
use crate::call::{Fault, Outcome, Site};
use crate::term::{Planned, Term};

pub(super) const TABLE: &[Overload] = &[
    planned("like", "string string string?", |site| like(site, |texts| Like::compile(texts, false))),
    planned("ilike", "string string string?", |mut site| {
        site.args[0] = Site::new("lower", [site.args[0].clone()]).call(Type::String, lower)?;
        like(site, |texts| Like::compile(texts, true))
    }),
    planned("~, regexp_like", "string string string?", matches),
    planned("~*", "string string", |site| {
        matches(Site { args: [site.args, vec![Term::quoted(Some("i"))?]].concat(), ..site })
    }),
    planned("regexp_count", "string string", |site| {
        let pattern = site.setting(&[1], Pattern::compile)?;
        site.call(Type::Int32, move |call| {
            call.ints(|row| Ok(pattern.get(row)?.find_each(row.str(0), 0).count() as i64))
        })
    }),
    planned("regexp_substr", "string string integer? integer? string? integer?", regexp_substr),
    planned("regexp_replace", "string string string string?", regexp_replace),
];

enum Like {
    /// The literal parts of a pattern that has no `_`.
    Parts {
        first: String,
        middle: Vec<Finder<'static>>,
        last: String,
    },
    Whole(String),
    Regex(Regex),
}

impl Like {
    fn compile(texts: &[&str], lowered: bool) -> Planned<Self> {
        let mut escapes = texts.get(1).unwrap_or(&"\\").chars();
        let (escape, None) = (escapes.next(), escapes.next()) else { return Err("ESCAPE takes one character".into()) };
        // The runs between `%`s, each as the literals between its `_`s.
        let mut runs = Vec::new();
        let (mut run, mut literal) = (Vec::new(), String::new());
        let mut chars = texts[0].chars();
        loop {
            match chars.next() {
                Some(c) if Some(c) == escape => {
                    literal.push(chars.next().ok_or("a LIKE pattern must not end with its escape character")?);
                }
                wildcard @ (Some('%' | '_') | None) => {
                    let literal = std::mem::take(&mut literal);
                    run.push(if lowered { literal.to_lowercase() } else { literal });
                    if wildcard != Some('_') {
                        runs.push(std::mem::take(&mut run));
                    }
                    if wildcard.is_none() {
                        break;
                    }
                }
                Some(c) => literal.push(c),
            }
        }
        if runs.iter().any(|run| run.len() > 1) {
            let run = |run: &Vec<String>| run.iter().map(|it| regex::escape(it)).collect::<Vec<_>>().join(".");
            let source = format!("^{}$", runs.iter().map(run).collect::<Vec<_>>().join(".*"));
            return Ok(Self::Regex(Pattern::compile(&[&source])?.regex));
        }
        Ok(match runs.concat().as_slice() {
            [first, middle @ .., last] => {
                let middle = middle.iter().map(|part| Finder::new(part).into_owned()).collect();
                Self::Parts { first: first.clone(), middle, last: last.clone() }
            }
            whole => Self::Whole(whole.concat()),
        })
    }

    #[inline]
    fn matches(&self, text: &str) -> bool {
        match self {
            Self::Parts { first, middle, last } => {
                let between =
                    text.as_bytes().strip_prefix(first.as_bytes()).and_then(|it| it.strip_suffix(last.as_bytes()));
                let after = |rest| {
                    middle.iter().try_fold(rest, |rest: &[u8], it| Some(&rest[it.find(rest)? + it.needle().len()..]))
                };
                between.and_then(after).is_some()
            }
            Self::Whole(whole) => text == whole,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

fn like(site: Site, compile: fn(&[&str]) -> Planned<Like>) -> Planned {
    let pattern = site.setting(&[1, 2], compile)?;
    site.call(Type::Bool, move |call| match pattern.fixed.as_deref() {
        // For `%word%`, one search runs on across all the rows that lack the word.
        Some(Like::Parts { first, middle, last }) if first.is_empty() && last.is_empty() && middle.len() == 1 => {
            let (texts, word) = (call.args[0].texts(), &middle[0]);
            let (mut searched_from, mut found) = (usize::MAX, 0);
            call.bools(|row| {
                let range = texts.range(row.at);
                if range.len() < word.needle().len() {
                    return Ok(false);
                }
                if !(searched_from..=found).contains(&range.start) {
                    searched_from = range.start;
                    found = word.find(&texts.all()[range.start..]).map_or(usize::MAX, |at| range.start + at);
                }
                Ok(found <= range.end - word.needle().len())
            })
        }
        _ => call.bools(|row| Ok(pattern.get(row)?.matches(row.str(0)))),
    })
}

struct Pattern {
    regex: Regex,
    groups: RefCell<CaptureLocations>,
    global: bool,
}

impl Pattern {
    /// Takes the pattern and its flags, as PostgreSQL writes them.
    fn compile(texts: &[&str]) -> Planned<Self> {
        let mut source = String::new();
        let mut chars = texts[0].chars().peekable();
        while let Some(c) = chars.next() {
            match chars.next_if(|_| c == '\\') {
                None => source.push(c),
                Some(bracket @ ('<' | '>')) => source.push(bracket),
                Some(escaped) => {
                    let renamed = [('y', 'b'), ('Y', 'B'), ('m', '<'), ('M', '>'), ('Z', 'z')];
                    source.extend([c, renamed.iter().find(|(from, _)| *from == escaped).map_or(escaped, |it| it.1)]);
                }
            }
        }
        let mut builder = RegexBuilder::new(&source);
        builder.dot_matches_new_line(true);
        let flags = texts.get(1).unwrap_or(&"");
        for flag in flags.chars() {
            match flag {
                'i' | 'c' => builder.case_insensitive(flag == 'i'),
                'n' | 'm' | 's' => builder.multi_line(flag != 's').dot_matches_new_line(flag == 's'),
                'x' => builder.ignore_whitespace(true),
                'g' => continue,
                _ => return Err(format!("`{flag}` is not a regular expression flag; they are g, i, c, n, m, s and x")),
            };
        }
        let regex = builder.build().map_err(|error| error.to_string())?;
        Ok(Self { groups: regex.capture_locations().into(), regex, global: flags.contains('g') })
    }

    fn find_each<'a>(&self, text: &'a str, start: usize) -> impl Iterator<Item = Match<'a>> {
        let mut from = Some(start);
        std::iter::from_fn(move || self.regex.find_at(text, from?).inspect(|found| from = after(text, *found)))
    }

    /// A group of the match that starts at or after `start`.
    fn group<'a>(&self, text: &'a str, start: usize, group: usize) -> Outcome<&'a str> {
        if group == 0 {
            return self.regex.find_at(text, start).map(|found| found.as_str()).ok_or(Fault::Null);
        }
        let mut groups = self.groups.borrow_mut();
        let span = self.regex.captures_read_at(&mut groups, text, start).and_then(|_| groups.get(group));
        span.map(|(start, end)| &text[start..end]).ok_or(Fault::Null)
    }
}

/// Where the search goes on. Unlike the regex crate's iterators, and like PostgreSQL, that finds an
/// empty match which directly follows another match.
fn after(text: &str, found: Match) -> Option<usize> {
    Some(found.end() + if found.is_empty() { text[found.end()..].chars().next()?.len_utf8() } else { 0 })
}

fn matches(site: Site) -> Planned {
    let pattern = site.setting(&[1, 2], Pattern::compile)?;
    site.call(Type::Bool, move |call| call.bools(|row| Ok(pattern.get(row)?.regex.is_match(row.str(0)))))
}

/// The first group of the first match, or the whole match if the pattern has no groups.
pub fn substring(site: Site) -> Planned {
    let pattern = site.setting(&[1], Pattern::compile)?;
    site.call(Type::String, move |call| {
        call.slices(|row| {
            let pattern = pattern.get(row)?;
            pattern.group(row.str(0), 0, usize::from(pattern.regex.captures_len() > 1))
        })
    })
}

fn regexp_substr(site: Site) -> Planned {
    let pattern = site.setting(&[1, 4], Pattern::compile)?;
    site.call(Type::String, move |call| {
        call.slices(|row| {
            let number = |arg, least: i64| match row.given(arg).map_or(least, |arg| row.int(arg)) {
                number if number < least => Err(format!("argument {} must be at least {least}", arg + 1)),
                number => Ok(usize::try_from(number - least).unwrap_or(usize::MAX)),
            };
            let (start, skipped, group) = (number(2, 1)?, number(3, 1)?, number(5, 0)?);
            let (pattern, text) = (pattern.get(row)?, row.str(0));
            let start = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(start).ok_or(Fault::Null)?;
            let found = pattern.find_each(text, start).nth(skipped).ok_or(Fault::Null)?;
            if group == 0 { Ok(found.as_str()) } else { pattern.group(text, found.start(), group) }
        })
    })
}

/// A replacement, as literal pieces that are each followed by a group, if any.
fn replacement(texts: &[&str]) -> Planned<Vec<(String, Option<usize>)>> {
    let (mut pieces, mut literal) = (Vec::new(), String::new());
    let mut chars = texts[0].chars().peekable();
    while let Some(c) = chars.next() {
        match chars.next_if(|next| c == '\\' && matches!(next, '1'..='9' | '&' | '\\')) {
            None | Some('\\') => literal.push(c),
            Some(group) => pieces.push((std::mem::take(&mut literal), Some(group.to_digit(10).unwrap_or(0) as usize))),
        }
    }
    pieces.push((literal, None));
    Ok(pieces)
}

fn regexp_replace(site: Site) -> Planned {
    let (pattern, pieces) = (site.setting(&[1, 3], Pattern::compile)?, site.setting(&[2], replacement)?);
    site.call(Type::String, move |call| {
        call.texts(|row, out| {
            let (pattern, pieces, text) = (pattern.get(row)?, pieces.get(row)?, row.str(0));
            let (regex, mut groups) = (&pattern.regex, pattern.groups.borrow_mut());
            let needs_groups = pieces.len() > 1;
            let (mut copied, mut from) = (0, Some(0));
            while let Some(found) = from.and_then(|from| {
                if needs_groups { regex.captures_read_at(&mut groups, text, from) } else { regex.find_at(text, from) }
            }) {
                write(&text[copied..found.start()], out)?;
                for (literal, group) in pieces.iter() {
                    write(literal, out)?;
                    if let Some((start, end)) = group.and_then(|group| groups.get(group)) {
                        write(&text[start..end], out)?;
                    }
                }
                (copied, from) = (found.end(), after(text, found).filter(|_| pattern.global));
            }
            write(&text[copied..], out)
        })
    })
}
