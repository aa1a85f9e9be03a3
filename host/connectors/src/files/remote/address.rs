//! Takes a remote url apart. Unlike the rest, its path is not decoded: it is a glob, and names may hold `%`.

use cofferdam_core::{Error, Result};

use crate::sql::tls::{Tls, TlsMode};
use crate::sql::url::{Parts, host_and_port};

pub(in crate::files) struct Address {
    pub scheme: String,
    /// The bucket or container, for an object store.
    pub host: String,
    pub path: String,
    /// What stands before the path, without the login.
    pub prefix: String,
    /// The login, the port and the options.
    pub parts: Parts,
}

/// A url without its options, and those with their `?`. Any other `?` is a glob's.
pub fn split_options(url: &str) -> (&str, &str) {
    let is_name = |name: &str| !name.is_empty() && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'-'));
    let begins_options = |at: &usize| url[at + 1..].split_once('=').is_some_and(|(name, _)| is_name(name));
    url.split_at(url.match_indices('?').map(|(at, _)| at).find(begins_options).unwrap_or(url.len()))
}

impl Address {
    pub(super) fn parse(url: &str, options: &[&'static str]) -> Result<Self> {
        let (place, query) = split_options(url);
        let (scheme, rest) = place.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        // It may be the end of a password that was not encoded, which must not be printed.
        if path.contains('@') || query.contains('@') || authority.contains(['?', '#']) {
            return Err(Error::job("the url is not valid: it has a stray @, ? or #")
                .help("percent-encode any of @ / ? # in the login, or take it from ${env:NAME}"));
        }
        let mut parts = Parts::of(&format!("{scheme}://{authority}/{query}"), options)?;
        let host = parts.take("host").ok_or_else(|| Error::job("the url names no host or bucket"))?;
        if path.is_empty() {
            return Err(Error::job("the url names no file"));
        }
        if path.contains(char::is_control) {
            return Err(Error::job("the url's path holds a control character"));
        }
        let prefix = format!("{scheme}://{}/", authority.rsplit('@').next().unwrap_or_default());
        Ok(Self { scheme: scheme.to_owned(), host, path: path.to_owned(), prefix, parts })
    }

    pub(super) fn server(&mut self, default_port: u16) -> Result<String> {
        Ok(host_and_port(&self.host, self.parts.number("port", default_port)?))
    }

    pub(super) fn tls(&mut self, is_used: bool) -> Result<rustls::ClientConfig> {
        let mode = if is_used { TlsMode::VerifyFull } else { TlsMode::Disable };
        Tls::new(mode, self.parts.take("sslrootcert"), None).configure()
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn parts_come_back_as_they_were_given(password in "\\PC{1,12}", path in "[a-zé0-9 %#*?/.&\\[\\]]{1,20}") {
            let login = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let mut address = Address::parse(&format!("s3://id:{login}@lake/{path}?region=r"), &["region"]).unwrap();
            prop_assert_eq!((address.path, address.prefix.as_str()), (path, "s3://lake/"));
            prop_assert_eq!(address.parts.take("password"), Some(password));
            prop_assert_eq!(address.parts.take("region"), Some("r".into()));
        }

        #[test]
        fn a_password_that_was_not_encoded_is_never_shown(start in "[0-9a-z]{0,3}", mark in "[/?#@:]{1,2}", end in "=?") {
            let shown = match Address::parse(&format!("s3://id:{start}{mark}hunter{end}@lake/a.csv"), &["region"]) {
                Ok(address) => address.prefix + &address.path,
                Err(error) => error.to_string(),
            };
            prop_assert!(!shown.contains("hunter"), "{}", shown);
        }
    }
}
