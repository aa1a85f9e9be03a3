//! Stands between cofferdam and a test server, and drops one connection at a chosen point.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

#[derive(Clone, Copy, Debug)]
pub enum Cut {
    /// Once this many bytes have passed, in either direction.
    AfterBytes(i64),
    /// The server gets the second COMMIT, and its answer is lost.
    AfterCommit,
    /// The second COMMIT itself is lost.
    BeforeCommit,
}

/// The url by which `url` is reached through a proxy, without TLS.
pub fn url(url: &str, cut: Cut) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = url.split(['@', '/']).nth(3).unwrap().to_owned();
    let plain = if url.starts_with("mysql") { "ssl-mode=DISABLED" } else { "sslmode=disable" };
    let proxied = format!("{}?{plain}", url.replace(&address, &listener.local_addr().unwrap().to_string()));
    let left = Arc::new(AtomicI64::new(if let Cut::AfterBytes(bytes) = cut { bytes } else { 2 }));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&address).unwrap();
            for (from, to, is_request) in [(&client, &server, true), (&server, &client, false)] {
                let (from, to, left) = (from.try_clone().unwrap(), to.try_clone().unwrap(), left.clone());
                std::thread::spawn(move || pump(from, to, is_request, cut, &left));
            }
        }
    });
    proxied
}

fn pump(mut from: TcpStream, mut to: TcpStream, is_request: bool, cut: Cut, left: &AtomicI64) {
    let mut buffer = vec![0; 1 << 16];
    to.set_nodelay(true).unwrap();
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        let bytes = &buffer[..count];
        let is_commit = is_request && count < 20 && bytes.windows(6).any(|word| word == b"COMMIT");
        let cost = if matches!(cut, Cut::AfterBytes(_)) { count as i64 } else { is_commit.into() };
        if (1..=cost).contains(&left.fetch_sub(cost, SeqCst)) {
            let _ = from.shutdown(Shutdown::Both);
            if matches!(cut, Cut::AfterCommit) {
                to.write_all(bytes).unwrap();
            }
            break;
        }
        if to.write_all(bytes).is_err() {
            break;
        }
    }
    let _ = (from.shutdown(Shutdown::Read), to.shutdown(Shutdown::Write));
}
