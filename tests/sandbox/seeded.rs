//! The checks of `fuzz/`, on seeded input.

#[path = "../../fuzz/src/answer.rs"]
mod answer;
#[path = "../../fuzz/src/job.rs"]
mod job;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

const JOBS: [&str; 2] =
    [include_str!("../../fuzz/seeds/job/nodes.yaml"), include_str!("../../fuzz/seeds/job/tables.yaml")];

/// Asserts that a fair share of the cases was accepted, and a fair share refused.
#[track_caller]
fn try_many(cases: usize, mut is_accepted: impl FnMut(&mut TestRng) -> bool) {
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let accepted = (0..cases).filter(|_| is_accepted(&mut random)).count();
    assert!((cases / 50..cases * 9 / 10).contains(&accepted), "{accepted} of {cases}");
}

#[test]
fn an_accepted_answer_is_valid_arrow() {
    try_many(10_000, |random| {
        let mut input = [0; 600];
        random.fill_bytes(&mut input);
        answer::check(&input)
    });
}

#[test]
fn a_damaged_job_is_accepted_or_pointed_at() {
    assert!(JOBS.into_iter().all(job::check));
    let words = include_str!("../../fuzz/seeds/job.dict").lines().map(|line| line.trim_matches('"'));
    let pieces =
        Vec::from_iter(words.chain(JOBS[0].split_inclusive([' ', ':', '{', '\n'])).chain(["", "'", "\"", "\t"]));
    try_many(2000, |random| {
        let mut below = |count: usize| random.next_u32() as usize % count;
        let mut text = JOBS[below(JOBS.len())].to_owned();
        for _ in 0..=below(3) {
            let start = text.floor_char_boundary(below(text.len()));
            text.replace_range(start..text.floor_char_boundary(start + below(8)), pieces[below(pieces.len())]);
        }
        job::check(&text)
    });
}
