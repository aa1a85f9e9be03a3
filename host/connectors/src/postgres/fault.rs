//! What can go wrong on a connection, sorted by what should happen next.

use std::io;

use cofferdam_core::Error;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::ErrorResponseBody;

pub(super) enum Fault {
    Server(Box<Complaint>),
    Client(Error),
}

/// An error that the server sent.
#[derive(Default)]
pub(super) struct Complaint {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// What the server was in the middle of, innermost first.
    pub context: Option<String>,
    pub table: Option<String>,
    pub constraint: Option<String>,
    /// It points into the text of the statement.
    pub has_position: bool,
    /// The function of the server that raised it, which no locale translates.
    pub routine: String,
}

impl Complaint {
    pub fn text(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{} ({})", self.message, detail.trim_end_matches('.')),
            None => self.message.clone(),
        }
    }
}

impl From<ErrorResponseBody> for Fault {
    fn from(body: ErrorResponseBody) -> Self {
        let (mut complaint, mut fields) = (Complaint::default(), body.fields());
        while let Ok(Some(field)) = fields.next() {
            let value = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'C' => complaint.code = value,
                b'M' => complaint.message = value,
                b'D' => complaint.detail = Some(value),
                b'H' => complaint.hint = Some(value),
                b'W' => complaint.context = Some(value),
                b't' => complaint.table = Some(value),
                b'n' => complaint.constraint = Some(value),
                b'P' => complaint.has_position = true,
                b'R' => complaint.routine = value,
                _ => {}
            }
        }
        Self::Server(Box::new(complaint))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Kind;
        Self::Client(match error.kind() {
            Kind::InvalidData | Kind::InvalidInput | Kind::Other => Error::fatal(error.to_string()),
            Kind::WouldBlock | Kind::TimedOut => Error::passing("the server did not answer in time"),
            Kind::UnexpectedEof => Error::passing("the server closed the connection"),
            _ => Error::passing(format!("the connection failed: {error}")),
        })
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Client(error)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let complaint = match fault {
            Fault::Server(complaint) => complaint,
            Fault::Client(error) => return error,
        };
        let mut error = match complaint.code.as_bytes() {
            b"08P01" => Error::fatal(complaint.text()),
            // A lost connection, a deadlock or conflict, too many clients, a lock timeout, a shutdown.
            [b'0', b'8', ..] | b"40001" | b"40P01" | b"53300" | b"55P03" | b"57P01" | b"57P02" | b"57P03" => {
                Error::passing(complaint.text())
            }
            // A refused login, or no such database.
            [b'2', b'8', ..] | b"3D000" => Error::job(complaint.text()),
            _ => Error::fatal(complaint.text()),
        };
        error.help = match complaint.routine.as_str() {
            "check_enable_rls" => Some(
                "use a login with BYPASSRLS, or add row_security=on to the url to keep to the rows that the policy allows"
                    .into(),
            ),
            _ => complaint.hint,
        };
        error
    }
}

pub(super) fn malformed() -> Error {
    Error::fatal("the server's answer does not follow the PostgreSQL protocol")
}
