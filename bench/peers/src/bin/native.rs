//! `native CSV`: the function with no sandbox.

#[path = "../../../words/src/function.rs"]
mod words;

use bench_peers::{Described, measure};

fn main() -> anyhow::Result<()> {
    measure(|notes, meter| {
        let described = meter.time(|| {
            let mut described = Described::for_batch(notes);
            notes.iter().map(words::describe).for_each(|(words, head)| described.push(words, &head));
            described
        });
        meter.count_all(&described);
        Ok(())
    })
}
