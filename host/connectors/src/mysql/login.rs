//! Opens a connection: the greeting, TLS and the password.

use cofferdam_core::Error;
use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context};
use mysql_common::constants::CapabilityFlags as Can;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, AuthSwitchRequest, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;

use super::fault::Fault;
use super::options::Options;
use super::wire::Wire;
use crate::sql::stream::Stream;
use crate::sql::tls::TlsMode;

const LONGEST_PACKET: u32 = 1 << 30;
const UTF8MB4: u8 = 45;
const NEEDED: Can = Can::CLIENT_PROTOCOL_41
    .union(Can::CLIENT_SECURE_CONNECTION)
    .union(Can::CLIENT_PLUGIN_AUTH)
    .union(Can::CLIENT_MULTI_STATEMENTS)
    .union(Can::CLIENT_MULTI_RESULTS);
const WANTED: Can = Can::CLIENT_LONG_PASSWORD
    .union(Can::CLIENT_LONG_FLAG)
    .union(Can::CLIENT_TRANSACTIONS)
    .union(Can::CLIENT_LOCAL_FILES)
    .union(Can::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA);

struct Login<'a> {
    options: &'a Options,
    is_encrypted: bool,
    nonce: Vec<u8>,
}

impl Context for &Login<'_> {
    fn pass(&self) -> &[u8] {
        self.options.password.as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        self.options.socket.is_some()
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        None
    }
}

impl Login<'_> {
    fn begin(&mut self, plugin: &AuthPlugin<'_>, nonce: &[u8]) -> Result<(AuthProc, Vec<u8>), Fault> {
        let name = String::from_utf8_lossy(plugin.as_bytes());
        let is_private = self.options.socket.is_some() || self.options.tls.mode >= TlsMode::VerifyCa;
        let mut method = match plugin {
            AuthPlugin::MysqlClearPassword if !is_private => {
                return Err(Error::job("the server asks for the password as plain text, and has not proved who it is")
                    .help("add ssl-mode=VERIFY_IDENTITY to the url")
                    .into());
            }
            AuthPlugin::CachingSha2Password
            | AuthPlugin::MysqlNativePassword
            | AuthPlugin::Sha256Password
            | AuthPlugin::MysqlClearPassword => plugin.init().map_err(|_| Fault::malformed())?,
            _ => return Err(Error::job(format!("the login uses {name}, which cofferdam does not support")).into()),
        };
        self.nonce = nonce.iter().copied().take(20).collect();
        if self.nonce.is_empty() && *plugin != AuthPlugin::MysqlClearPassword {
            return Err(Fault::malformed());
        }
        let answer = self.answer(&mut method, &self.nonce)?;
        Ok((method, answer.unwrap_or_default()))
    }

    fn answer(&self, method: &mut AuthProc, challenge: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let response =
            method.run(self, challenge).map_err(|error| Error::fatal(format!("the login failed: {error}")))?;
        Ok(response.data().map(<[u8]>::to_vec))
    }
}

fn bytes_of(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

pub(super) fn log_in(options: &Options) -> Result<Wire, Fault> {
    let stream = Stream::connect(&options.host, options.port, options.socket.as_deref(), options.timeout);
    let mut wire = Wire::new(stream.map_err(|error| Error::passing(error.to_string()))?);
    let greeting: HandshakePacket = ParseBuf(wire.receive()?).parse(()).map_err(|_| Fault::malformed())?;
    let greeting = greeting.into_owned();
    if greeting.protocol_version() != 10 || !greeting.capabilities().contains(NEEDED) {
        return Err(Fault::malformed());
    }
    let is_encrypted = match options.tls.mode {
        TlsMode::Disable => false,
        TlsMode::Prefer => greeting.capabilities().contains(Can::CLIENT_SSL) && options.socket.is_none(),
        _ if greeting.capabilities().contains(Can::CLIENT_SSL) => true,
        _ => return Err(Error::job("the server does not offer TLS, which the url demands").into()),
    };
    let mut can = NEEDED | WANTED & greeting.capabilities();
    can.set(Can::CLIENT_CONNECT_WITH_DB, options.database.is_some());
    can.set(Can::CLIENT_SSL, is_encrypted);
    if is_encrypted {
        wire.send(&bytes_of(&SslRequest::new(can, LONGEST_PACKET, UTF8MB4)))?;
        wire.stream().secure(&options.tls, &options.host)?;
    }

    // The server asks again if the login has another method than its default.
    let plugin = greeting.auth_plugin().filter(|plugin| *plugin == AuthPlugin::CachingSha2Password);
    let plugin = plugin.unwrap_or(AuthPlugin::MysqlNativePassword);
    let mut login = Login { options, is_encrypted, nonce: Vec::new() };
    let (mut method, proof) = login.begin(&plugin, &greeting.nonce())?;
    let (user, database) = (options.user.as_bytes(), options.database.as_ref().map(String::as_bytes));
    let response =
        HandshakeResponse::new(Some(proof), (8, 0, 0), Some(user), database, Some(plugin), can, None, LONGEST_PACKET);
    wire.send(&bytes_of(&response))?;
    loop {
        let answer = match wire.receive()? {
            [0x00, ..] => break,
            [0x01, challenge @ ..] => login.answer(&mut method, challenge)?,
            other => {
                let switch: AuthSwitchRequest = ParseBuf(other).parse(()).map_err(|_| Fault::malformed())?;
                let proof;
                (method, proof) = login.begin(&switch.auth_plugin(), switch.plugin_data())?;
                Some(proof)
            }
        };
        answer.iter().try_for_each(|answer| wire.send(answer))?;
    }
    wire.stream().socket.set_read_timeout(None)?;
    wire.stream().socket.set_write_timeout(None)?;
    Ok(wire)
}
