//! The replies of one batch. When its rows are tried again, they are not paid for twice.

use std::collections::{HashMap, VecDeque};

use super::{Reply, Request, size};

/// Each reply is used by one call that counts, and by no other: rows that send the same request,
/// say for a new id, still get a reply each.
#[derive(Default)]
pub(crate) struct Replies {
    /// Those of calls that failed, by request, in the order in which they came.
    spare: HashMap<String, VecDeque<Reply>>,
    /// Those that the current call was given.
    given: Vec<(String, Reply)>,
    bytes: usize,
}

pub(super) fn key(Request { method, url, headers, body, secret }: &Request) -> String {
    let headers: Vec<_> = headers.iter().map(|header| (&header.name, &header.value)).collect();
    crate::digest(format!("{:?}", (method, url, headers, crate::digest(body), secret)).as_bytes())
}

impl Replies {
    pub(super) fn reuse(&mut self, key: &str) -> Option<Reply> {
        let reply = self.spare.get_mut(key)?.pop_front()?;
        self.given.push((key.to_owned(), reply.clone()));
        Some(reply)
    }

    /// Remembers a new reply, while all of them fit in `limit` bytes.
    pub(super) fn keep(&mut self, key: String, reply: &Reply, limit: usize) {
        if self.bytes + size(reply) <= limit {
            self.bytes += size(reply);
            self.given.push((key, reply.clone()));
        }
    }

    /// Ends a call. Its replies stay only if its rows will be tried again.
    pub fn end_call(&mut self, is_tried_again: bool) {
        for (key, reply) in self.given.drain(..).rev() {
            if is_tried_again {
                self.spare.entry(key).or_default().push_front(reply);
            } else {
                self.bytes -= size(&reply);
            }
        }
    }
}
