//! The way to a service that speaks HTTP.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use cofferdam_core::types::no_such;
use cofferdam_core::{Context, Error, Result};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};

use crate::sql::tls::{Tls, TlsMode};
use crate::sql::url::{Parts, host_and_port};

const USER_AGENT: &str = concat!("cofferdam/", env!("CARGO_PKG_VERSION"));
const TLS_OPTIONS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const TLS_MODES: [(&str, TlsMode); 3] =
    [("verify-full", TlsMode::VerifyFull), ("verify-ca", TlsMode::VerifyCa), ("require", TlsMode::Require)];
/// How long a service may stay busy, taking nothing, before that is a fault for the run to retry.
const PATIENCE: Duration = Duration::from_secs(120);
/// How long a server may take to answer.
pub(crate) const SILENCE: Duration = Duration::from_secs(300);

pub(crate) struct Endpoint {
    client: Client,
    scheme: &'static str,
    /// The host and port.
    pub address: String,
}

pub(crate) struct Reply {
    pub status: u16,
    pub retry_after: Option<Duration>,
    pub location: Option<String>,
    pub body: Bytes,
}

impl Endpoint {
    /// `url` has a scheme that ends in `+http` or `+https`. Gives its other parts too, among them `options`.
    pub fn of(url: &str, options: &[&'static str]) -> Result<(Self, Parts)> {
        let is_secure = url.split_once("://").is_some_and(|(scheme, _)| scheme.ends_with("https"));
        let mut parts = Parts::of(url, &[options, if is_secure { &TLS_OPTIONS } else { &[] }].concat())?;
        let host = parts.take("host").ok_or_else(|| Error::job("the url names no host"))?;
        let address = host_and_port(&host, parts.number("port", if is_secure { 443 } else { 80 })?);
        let mode = match parts.take("sslmode") {
            None if is_secure => TlsMode::VerifyFull,
            None => TlsMode::Disable,
            Some(name) => {
                let unknown = || Error::job(no_such("sslmode", &name, TLS_MODES.map(|(name, _)| name)));
                TLS_MODES.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?.1
            }
        };
        let tls = Tls::new(mode, parts.take("sslrootcert"), parts.pair("sslcert", "sslkey")?);
        let client = ClientBuilder::from(client(&host, tls.configure()?)).timeout(SILENCE);
        let client = client.build().context(|| "cannot set up HTTP")?;
        Ok((Self { client, scheme: if is_secure { "https" } else { "http" }, address }, parts))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}://{}{path}", self.scheme, self.address))
    }

    /// A request to where a reply pointed, unless that would leave TLS.
    pub fn redirected(&self, method: Method, location: &str) -> Result<RequestBuilder> {
        if !location.starts_with("https://") && !location.starts_with(&format!("{}://", self.scheme)) {
            return Err(Error::fatal(format!(
                "{} points to a server that does not speak {}",
                self.address, self.scheme
            )));
        }
        Ok(self.client.request(method, location))
    }

    pub fn send(&self, request: RequestBuilder) -> Result<Reply> {
        let exchange = || {
            let response = request.send()?;
            let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            let location = response.headers().get("location").and_then(|value| Some(value.to_str().ok()?.to_owned()));
            let status = response.status().as_u16();
            Ok(Reply { status, retry_after: seconds.map(Duration::from_secs), location, body: response.bytes()? })
        };
        exchange().map_err(|error: reqwest::Error| {
            let error = error.without_url();
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let message = format!("no answer from {}: {cause}", self.address);
            if cause.contains("certificate") {
                Error::job(message).help("name its authority's PEM file in the url, as `?sslrootcert=ca.pem`").at("url")
            } else {
                Error::passing(message)
            }
        })
    }
}

/// It asks for no gzip: that would take a search engine's time from indexing, and an object that is stored with
/// `Content-Encoding: gzip` must arrive as it is.
pub(crate) fn client(host: &str, tls: rustls::ClientConfig) -> reqwest::ClientBuilder {
    let client = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .no_gzip()
        .connect_timeout(Duration::from_secs(30));
    if is_loopback(host) { client.no_proxy() } else { client }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
}

/// The pauses between tries at a service that is busy. Make a new one when it has taken something.
pub(crate) struct Pauses {
    growing: backon::ExponentialBackoff,
    waited: Duration,
}

impl Pauses {
    pub fn new() -> Self {
        let growing = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(25))
            .with_max_delay(Duration::from_secs(3))
            .without_max_times()
            .with_jitter();
        Self { growing: growing.build(), waited: Duration::ZERO }
    }

    /// Sleeps, or gives up with `complaint`.
    pub fn wait(&mut self, asked: Option<Duration>, complaint: &str) -> Result<()> {
        if self.waited >= PATIENCE {
            return Err(Error::passing(format!("the server stays busy: {complaint}")));
        }
        let pause = self.growing.next().max(asked).unwrap_or_default().min(PATIENCE);
        self.waited += pause;
        std::thread::sleep(pause);
        Ok(())
    }
}

/// A name as one segment of a path.
pub(crate) fn segment(name: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    percent_encoding::utf8_percent_encode(name, RESERVED).to_string()
}

/// The path of a url, as the start of other paths.
pub(crate) fn prefix(parts: &mut Parts) -> String {
    let path = parts.take("dbname").unwrap_or_default();
    path.split_terminator('/').map(|part| format!("/{}", segment(part))).collect()
}

pub(crate) fn with_headers(request: RequestBuilder, headers: Vec<(&'static str, String)>) -> RequestBuilder {
    headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
}

pub(crate) fn mac<D: EagerHash>(key: &[u8], text: &str) -> Vec<u8> {
    let mac = Hmac::<D>::new_from_slice(key).expect("a key may have any length");
    mac.chain_update(text).finalize().into_bytes().to_vec()
}

/// HMAC-SHA1 in base64, with which Alibaba Cloud's services have their requests signed.
pub(crate) fn signature(key: &[u8], text: &str) -> String {
    BASE64_STANDARD.encode(mac::<sha1::Sha1>(key, text))
}
