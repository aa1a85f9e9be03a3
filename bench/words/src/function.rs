//! The function that cofferdam and its peers all run.

/// The number of words in `note`, and its first 20 characters in upper case.
pub fn describe(note: &str) -> (i64, String) {
    let end = note.char_indices().nth(20).map_or(note.len(), |(at, _)| at);
    (note.split_whitespace().count() as i64, note[..end].to_uppercase())
}
