//! A node's log: capped, counted, and unable to steer a terminal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// Takes one printable line at a time.
pub type LogSink = Arc<dyn Fn(&str) + Send + Sync>;

/// The longest line, reason or message that is kept of what a node says.
const MAX_TEXT: usize = 2000;

/// `text` cut to a sane length, with control and direction-changing characters escaped.
pub fn printable(text: &str) -> String {
    let mut out = String::new();
    for c in text.chars() {
        if out.len() >= MAX_TEXT {
            out.push('…');
            break;
        }
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    out
}

/// The log that all instances of one node share.
pub(crate) struct NodeLog {
    sink: LogSink,
    room: AtomicUsize,
    pub dropped: AtomicU64,
}

impl NodeLog {
    pub fn new(sink: LogSink, limit: usize) -> Self {
        Self { sink, room: limit.into(), dropped: 0.into() }
    }

    fn write(&self, line: &str) {
        // Each line is charged for its prefix too, so that a flood of empty ones also ends.
        let cost = line.len().min(MAX_TEXT) + 32;
        match self.room.fetch_update(Relaxed, Relaxed, |room| (room > 0).then(|| room.saturating_sub(cost))) {
            Ok(_) => (self.sink)(&printable(line)),
            Err(_) => drop(self.dropped.fetch_add(1, Relaxed)),
        }
    }
}

/// The log of one instance.
pub(crate) struct InstanceLog {
    node: Arc<NodeLog>,
    /// Text of a standard stream that awaits its line break.
    partial: Vec<u8>,
    /// The first error lines of the current call, which usually say why it then traps.
    errors: String,
}

impl InstanceLog {
    pub fn new(node: Arc<NodeLog>) -> Self {
        Self { node, partial: Vec::new(), errors: String::new() }
    }

    pub fn message(&mut self, text: &str, is_error: bool) {
        for line in text.lines().chain(text.is_empty().then_some("")) {
            self.node.write(line);
            if is_error && self.errors.len() < 400 {
                self.errors.extend(line.trim().chars().take(400).chain([' ']));
            }
        }
    }

    pub fn stream(&mut self, bytes: &[u8], is_error: bool) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend(piece.iter().take((MAX_TEXT + 4).saturating_sub(self.partial.len())));
            if piece.ends_with(b"\n") {
                self.flush(is_error);
            }
        }
    }

    fn flush(&mut self, is_error: bool) {
        let line = std::mem::take(&mut self.partial);
        if !line.is_empty() {
            self.message(&String::from_utf8_lossy(&line), is_error);
        }
    }

    /// Ends a call, and gives its error lines.
    pub fn end_call(&mut self) -> String {
        self.flush(true);
        std::mem::take(&mut self.errors)
    }
}
