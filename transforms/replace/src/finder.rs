//! Finds matches within one row.

use std::ops::Range;

use cofferdam_sdk::Result;
use regex_automata::hybrid::dfa::{self, DFA};
use regex_automata::util::captures::{Captures, GroupInfo};
use regex_automata::{Anchored, Input, meta, nfa::thompson};
use regex_syntax::hir::Hir;

use crate::shape::{ByteSet, fixed_bytes};

pub(crate) struct Finder {
    /// For a pattern of fixed length without choices, what each of its bytes can be in ASCII text.
    fixed: Option<Vec<ByteSet>>,
    /// Confirms a match at a known start, without the general engine's dispatch or its backward pass.
    forward: Option<(DFA, dfa::Cache)>,
    regex: meta::Regex,
    cache: meta::Cache,
    captures: Captures,
    /// A Unicode word boundary makes the general engine slow on text that is not ASCII.
    is_slow: bool,
}

impl Finder {
    pub fn new(hir: &Hir) -> Result<Self> {
        let regex = meta::Builder::new().build_from_hir(hir).map_err(|error| match error.size_limit() {
            Some(_) => "the regex is too large; use smaller counts, or ASCII classes such as [0-9]".to_owned(),
            None => error.to_string(),
        })?;
        let config = DFA::config()
            .unicode_word_boundary(true)
            .minimum_cache_clear_count(Some(3))
            .minimum_bytes_per_state(Some(10));
        let nfa = thompson::Compiler::new()
            .configure(thompson::Config::new().which_captures(thompson::WhichCaptures::None))
            .build_from_hir(hir);
        let forward = nfa.ok().and_then(|nfa| DFA::builder().configure(config).build_from_nfa(nfa).ok());
        Ok(Self {
            fixed: fixed_bytes(hir),
            forward: forward.map(|dfa| {
                let cache = dfa.create_cache();
                (dfa, cache)
            }),
            cache: regex.create_cache(),
            captures: regex.create_captures(),
            regex,
            is_slow: hir.properties().look_set().contains_word_unicode(),
        })
    }

    pub fn groups(&self) -> &GroupInfo {
        self.regex.group_info()
    }

    /// The first match that lies within `span` of `text`.
    pub fn next_in(&mut self, text: &[u8], span: Range<usize>) -> Option<Range<usize>> {
        self.regex.search_with(&mut self.cache, &Input::new(text).span(span)).map(|found| found.range())
    }

    /// The first match from `start` on, which is expected right there; and how far the text was
    /// searched. That is at least to `limit`, a position that no match crosses.
    #[inline]
    pub fn next_likely_at(
        &mut self,
        text: &[u8],
        start: usize,
        limit: impl FnOnce() -> usize,
    ) -> (Option<Range<usize>>, usize) {
        if let Some(end) = self.match_at(text, start) {
            return (Some(start..end), end);
        }
        // Trying each later start in turn could take quadratic time.
        let end = if self.is_slow { limit() } else { text.len() };
        (self.next_in(text, start..end), end)
    }

    /// The end of the match that starts at `start`. `None` also when it cannot be told quickly.
    #[inline]
    fn match_at(&mut self, text: &[u8], start: usize) -> Option<usize> {
        if let Some(sets) = &self.fixed {
            let bytes = text[start..].get(..sets.len())?;
            return sets.iter().zip(bytes).all(|(set, byte)| set.contains(*byte)).then_some(start + sets.len());
        }
        let (dfa, cache) = self.forward.as_mut()?;
        Some(dfa.try_search_fwd(cache, &Input::new(text).range(start..).anchored(Anchored::Yes)).ok()??.offset())
    }

    /// The groups of a match.
    pub fn captures(&mut self, text: &[u8], found: Range<usize>) -> &Captures {
        self.regex.search_captures_with(
            &mut self.cache,
            &Input::new(text).span(found).anchored(Anchored::Yes),
            &mut self.captures,
        );
        &self.captures
    }
}
