//! What the HTTP clients of models and of the sandbox have in common.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Response};

#[expect(deprecated, reason = "the post-quantum provider takes minutes to build from C")]
pub fn builder() -> ClientBuilder {
    // It fails only if a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(concat!("cofferdam/", env!("CARGO_PKG_VERSION")))
}

pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// The body after decompression, or `None` once it is longer than `limit`.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// How long a reply asks its client to wait.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |name, unit: f64| Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok();
    seconds("retry-after-ms", 0.001).or_else(|| seconds("retry-after", 1.0)).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?.timestamp();
        Some(Duration::from_secs((date.as_second() - jiff::Timestamp::now().as_second()).try_into().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_read_as_milliseconds_seconds_or_a_date() {
        let wait = |headers: &[(&'static str, &str)]| {
            retry_after(&headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect())
        };
        assert_eq!(wait(&[("retry-after", "9"), ("retry-after-ms", "250")]), Some(Duration::from_millis(250)));
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(Duration::from_millis(1500)));
        assert!(wait(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]).unwrap() > Duration::from_hours(1));
        for useless in ["-1", "NaN", "1e300", "soon", "Thu, 01 Jan 2015 00:00:00 GMT"] {
            assert_eq!(wait(&[("retry-after", useless)]), None, "{useless}");
        }
    }
}
