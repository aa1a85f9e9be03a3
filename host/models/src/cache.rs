//! Vectors by model and text, kept from one run to the next.
//!
//! The cache only saves time and money: whatever goes wrong with it, an entry counts as missing.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use cofferdam_core::lock;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use sha2::{Digest, Sha256};

use crate::floats;

/// A digest stands for the text, which is not kept.
pub(crate) type Key = [u8; 32];

/// A page of this size wastes little on vectors of a few kilobytes.
const SETUP: &str = "
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 33554432;
    CREATE TABLE IF NOT EXISTS vectors (age INTEGER PRIMARY KEY, key BLOB NOT NULL UNIQUE, vector BLOB NOT NULL);";
const USED_BYTES: &str =
    "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";

pub struct Cache {
    connection: Mutex<Connection>,
    limit: u64,
}

impl Cache {
    /// `folder` must be the user's own. The oldest entries make way once there are `limit` bytes.
    pub fn open(folder: &Path, limit: u64) -> Result<Self, Box<dyn std::error::Error>> {
        let path = folder.join("vectors.sqlite");
        // SQLite gives its other files the mode of this one. Closing a file that a connection of
        // this process has open would drop that connection's locks, so only a new one is opened.
        drop(OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path));
        // Switching to WAL does not wait for another run that is doing the same.
        let turn = std::fs::File::open(folder)?;
        turn.lock()?;
        let connection = Connection::open(path)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        connection.execute_batch(SETUP)?;
        Ok(Self { connection: Mutex::new(connection), limit })
    }

    pub(crate) fn key(model: &str, truncate: bool, text: &str) -> Key {
        let model = Sha256::new().chain_update((model.len() as u64).to_le_bytes()).chain_update(model);
        model.chain_update([u8::from(truncate)]).chain_update(text).finalize().into()
    }

    /// Gives `found` the position and the vector of each key that is here.
    pub(crate) fn get(&self, keys: &[Key], mut found: impl FnMut(usize, Vec<f32>)) {
        let mut read = || -> rusqlite::Result<()> {
            let mut connection = lock(&self.connection);
            let transaction = connection.transaction()?;
            let mut select = transaction.prepare_cached("SELECT vector FROM vectors WHERE key = ?")?;
            for (at, key) in keys.iter().enumerate() {
                let vector = select.query_row([key], |row| Ok(floats(row.get_ref(0)?.as_blob()?))).optional()?;
                vector.flatten().into_iter().for_each(|vector| found(at, vector));
            }
            Ok(())
        };
        let _ = read();
    }

    pub(crate) fn put(&self, entries: &[(&Key, &[f32])]) {
        let write = || {
            let mut connection = lock(&self.connection);
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let mut bytes = Vec::new();
            let mut insert =
                transaction.prepare_cached("INSERT OR REPLACE INTO vectors (key, vector) VALUES (?, ?)")?;
            for (key, vector) in entries {
                bytes.clear();
                bytes.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
                insert.execute((key, &bytes))?;
            }
            drop(insert);
            const EVICT: &str = "DELETE FROM vectors WHERE age < (SELECT min(age) FROM vectors) + 64";
            while transaction.query_row(USED_BYTES, [], |row| row.get::<_, i64>(0))? as u64 > self.limit
                && transaction.execute(EVICT, [])? > 0
            {}
            transaction.commit()
        };
        if !entries.is_empty() {
            let _ = write();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn the_oldest_vectors_make_way_and_only_the_owner_can_read_the_rest() {
        let folder = tempfile::tempdir().unwrap();
        let keys: Vec<_> = (0..4000).map(|at| Cache::key("model", false, &at.to_string())).collect();
        let cache = Cache::open(folder.path(), 1 << 20).unwrap();
        for (at, some) in keys.chunks(100).enumerate() {
            let vector = [at as f32; 256];
            cache.put(&some.iter().map(|key| (key, &vector[..])).collect::<Vec<_>>());
        }
        for file in folder.path().read_dir().unwrap() {
            assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
        }
        drop(cache);
        assert!(folder.path().join("vectors.sqlite").metadata().unwrap().len() < 5 << 18);

        let mut found = Vec::new();
        Cache::open(folder.path(), 1 << 20).unwrap().get(&keys, |at, vector| {
            assert_eq!(vector, [(at / 100) as f32; 256]);
            found.push(at);
        });
        assert!(found.len() > 500 && found.iter().copied().eq(4000 - found.len()..4000), "{found:?}");
    }
}
