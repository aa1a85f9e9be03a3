//! Certificates for the test servers.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::output;

/// `server.pem` is for 127.0.0.1 and is signed by `ca.pem`. `stranger.pem` has signed nothing.
/// Each has a `.key` beside it.
pub fn make(openssl: &Path, folder: &Path) -> Result<()> {
    let signed = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    for (name, options) in [("ca", ""), ("stranger", ""), ("server", signed)] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        output(Command::new(openssl).args(request.split_whitespace()).current_dir(folder))?;
    }
    Ok(())
}
