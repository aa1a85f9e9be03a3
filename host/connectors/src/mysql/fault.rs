//! The server's errors, and what each means for a run.

use std::io;

use cofferdam_core::Error;

pub(super) enum Fault {
    /// The server refused a command, and the connection can go on.
    Server {
        code: u16,
        state: String,
        message: String,
    },
    Other(Error),
}

impl Fault {
    /// Reads an error packet. One that comes in place of the greeting has no SQLSTATE.
    pub fn of(packet: &[u8]) -> Self {
        let [0xFF, low, high, rest @ ..] = packet else { return Self::malformed() };
        let (state, message) = rest.strip_prefix(b"#").and_then(|rest| rest.split_at_checked(5)).unwrap_or((b"", rest));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self::Server { code: u16::from_le_bytes([*low, *high]), state: text(state), message: text(message) }
    }

    pub fn malformed() -> Self {
        Self::Other(Error::fatal("the server's answer does not follow MySQL's protocol"))
    }

    pub fn code(&self) -> Option<u16> {
        if let Self::Server { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the fault lies with the values of a row, and not with the statement or the server.
    pub fn is_about_a_row(&self) -> bool {
        // In order: a row too large, bad text (2), a view's check, no partition (2), a trigger's
        // signal, another SRID, a functional index (2), a check, and multi-valued indexes.
        matches!(self, Self::Server { code, state, .. }
            if ["01", "22", "23", "45"].iter().any(|class| state.starts_with(class))
                || matches!(code, 1118 | 1300 | 1366 | 1369 | 1526 | 1748 | 1644 | 3643 | 3751 | 3752 | 3819 | 3903..=3907))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Other(Error::passing(format!("the connection was lost: {error}")))
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Other(error) => error,
            Fault::Server { code, state, message } => {
                // In order: too many connections (3), a lock timeout, a killed statement, a changed
                // table, a killed connection, offline mode and an idle client. The states are those
                // of a broken connection and of a deadlock; 1153 is a statement that is too long.
                let passes = matches!(code, 1040 | 1203 | 1226 | 1205 | 1317 | 1412 | 1927 | 3032 | 4031)
                    || (code != 1153 && (state == "08S01" || state.starts_with("40")));
                let message = format!("{message} (error {code})");
                if passes { Self::passing(message) } else { Self::fatal(message) }
            }
        }
    }
}
