//! One rule, applied to a whole column.

use cofferdam_sdk::{Column, Error, Result};

use crate::finder::Finder;
use crate::rewrite::Rewrite;
use crate::scanner::Scanner;
use crate::template::Template;

#[derive(serde::Deserialize)]
pub(crate) struct RuleSettings {
    pub field: String,
    find: String,
    with: String,
    #[serde(default)]
    regex: bool,
    case_sensitive: Option<bool>,
}

pub(crate) struct Rule {
    /// `None` if a match can be empty, and so can be anywhere.
    scanner: Option<Scanner>,
    finder: Finder,
    template: Template,
}

impl Rule {
    pub fn new(settings: &RuleSettings) -> Result<Self> {
        if settings.find.is_empty() {
            return Err(Error::from("`find` is empty; to match an empty value, use the regex `^$`").at("find"));
        }
        let pattern = if settings.regex { settings.find.clone() } else { regex_syntax::escape(&settings.find) };
        let mut parser =
            regex_syntax::ParserBuilder::new().case_insensitive(settings.case_sensitive == Some(false)).build();
        let hir = parser.parse(&pattern).map_err(|error| {
            let (why, at) = match &error {
                regex_syntax::Error::Parse(error) => (error.kind().to_string(), error.span().start.column),
                regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span().start.column),
                other => (other.to_string(), 1),
            };
            Error::from(format!("the regex is not valid at character {at}: {why}")).at("find")
        })?;
        let finder = Finder::new(&hir).map_err(|error| error.at("find"))?;
        let template = match settings.regex {
            true => Template::parse(&settings.with, &hir, finder.groups()).map_err(|error| error.at("with"))?,
            false => Template::literal(&settings.with),
        };
        Ok(Self { scanner: Scanner::new(&hir), finder, template })
    }

    /// The rewritten column, or `None` if nothing matched.
    pub fn apply(&mut self, column: &Column<'_>) -> Option<Column<'static>> {
        let Self { scanner, finder, template } = self;
        let mut rewrite = Rewrite::new(column);
        let Some(scanner) = scanner else {
            for row in (0..column.len()).filter(|row| !column.is_null(*row)) {
                let (text, mut from, mut last_end) = (column.bytes(row), 0, None);
                while let Some(found) = finder.next_in(text, from..text.len()) {
                    // As in the regex crate, an empty match does not count right after another match.
                    if found.is_empty() && last_end == Some(found.end) {
                        from += 1;
                    } else {
                        template.replace(row, text, found.clone(), finder, &mut rewrite);
                        (from, last_end) = (found.end, Some(found.end));
                    }
                }
            }
            return rewrite.finish();
        };

        let (all, offsets) = (column.text().as_bytes(), &*column.buffers().offsets);
        // No match starts before `from`, other than those already replaced.
        let (mut row, mut from) = (0, 0);
        while let Some(candidate) = scanner.next(all, from) {
            while offsets[row + 1] as usize <= candidate {
                row += 1;
            }
            // The regex sees only this row, so anchors and word boundaries work as they would alone.
            let (text, base) = (column.bytes(row), offsets[row] as usize);
            let start = scanner.earliest_start(text, from.saturating_sub(base), candidate - base);
            let (found, searched_to) =
                finder.next_likely_at(text, start, || scanner.latest_end(text, candidate - base));
            from = base + found.as_ref().map_or(searched_to, |found| found.end);
            if let Some(found) = found {
                template.replace(row, text, found, finder, &mut rewrite);
            }
        }
        rewrite.finish()
    }
}
