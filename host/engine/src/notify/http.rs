//! The requests of chats and webhooks. Their URLs hold tokens, so no message repeats one, or a reply that may.

use std::io::Read;
use std::sync::OnceLock;

use cofferdam_core::{Error, Result};
use reqwest::blocking::{ClientBuilder, RequestBuilder};
use reqwest::{Method, StatusCode, Url};

use super::{TIMEOUT, Undelivered};

const MAX_REPLY_BYTES: u64 = 64 << 10;

pub(super) fn url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::job("a webhook's address is a URL that starts with https:// or http://"))
}

/// Made on first use.
#[derive(Default)]
pub(super) struct Client(OnceLock<Result<reqwest::blocking::Client, String>>);

impl Client {
    pub fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, Undelivered> {
        // A redirect would carry the headers' tokens elsewhere, or turn the request into a GET that seems to succeed.
        let builder =
            || ClientBuilder::from(cofferdam_models::http::builder()).redirect(reqwest::redirect::Policy::none());
        match self.0.get_or_init(|| builder().build().map_err(describe)) {
            Ok(client) => Ok(client.request(method, url).timeout(TIMEOUT)),
            Err(reason) => Err(Undelivered::new(reason, false)),
        }
    }
}

fn describe(error: reqwest::Error) -> String {
    match error.is_timeout() {
        true => format!("no reply came within {TIMEOUT:?}"),
        false => cofferdam_models::http::describe(&error.without_url()),
    }
}

/// Gives the body of a reply with a status of success.
pub(super) fn send(request: RequestBuilder) -> Result<String, Undelivered> {
    let reply = request.send().map_err(|error| {
        let is_passing = error.is_connect() && !error.is_timeout();
        Undelivered::new(describe(error), is_passing)
    })?;
    let status = reply.status();
    if !status.is_success() {
        let asked = cofferdam_models::http::retry_after(reply.headers());
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        let again_after = is_passing.then(|| asked.unwrap_or_default());
        return Err(Undelivered { reason: format!("it answered {status}"), again_after });
    }
    let mut body = Vec::new();
    let read = reply.take(MAX_REPLY_BYTES).read_to_end(&mut body);
    read.map_err(|_| Undelivered::new("its reply broke off", false))?;
    Ok(String::from_utf8_lossy(&body).into_owned())
}
