//! The signatures of the two versions of the protocol.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

use crate::http::{segment, signature};

pub(super) struct AccessKey {
    pub id: String,
    pub secret: String,
}

/// What tells one request from all others.
pub(super) struct Moment {
    date: String,
    nonce: String,
}

impl Moment {
    pub fn now() -> Self {
        let now = jiff::Timestamp::now();
        Self { date: format!("{now:.0}"), nonce: now.as_microsecond().to_string() }
    }
}

impl AccessKey {
    /// The headers of a V3 request. `path` is percent-encoded, and has no query.
    pub fn headers(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
        Moment { date, nonce }: Moment,
    ) -> Vec<(&'static str, String)> {
        const TYPE: &str = "application/json";
        let md5 = (!body.is_empty()).then(|| hex::encode(Md5::digest(body)));
        let text = format!(
            "{method}\n{}\n{TYPE}\n{date}\nx-opensearch-nonce:{nonce}\n{path}",
            md5.as_deref().unwrap_or_default()
        );
        let authorization = format!("OPENSEARCH {}:{}", self.id, signature(self.secret.as_bytes(), &text));
        let headers = [
            ("authorization", authorization),
            ("content-type", TYPE.into()),
            ("date", date),
            ("x-opensearch-nonce", nonce),
        ];
        headers.into_iter().chain(md5.map(|md5| ("content-md5", md5))).collect()
    }

    /// The form of a V2 push. Its `items` are not signed.
    pub fn form(&self, table: &str, items: &str, Moment { date, nonce }: Moment) -> String {
        let signed = BTreeMap::from([
            ("action", "push"),
            ("table_name", table),
            ("sign_mode", "1"),
            ("Version", "v2"),
            ("AccessKeyId", &self.id),
            ("SignatureMethod", "HMAC-SHA1"),
            ("SignatureVersion", "1.0"),
            ("SignatureNonce", &nonce),
            ("Timestamp", &date),
        ]);
        let query =
            signed.iter().map(|(name, value)| format!("{name}={}", segment(value))).collect::<Vec<_>>().join("&");
        let signature = signature(format!("{}&", self.secret).as_bytes(), &format!("POST&%2F&{}", segment(&query)));
        format!("{query}&Signature={}&items={}", segment(&signature), segment(items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are the official Python SDK's.
    #[test]
    fn v3_signs_as_the_sdk_does() {
        let key = AccessKey { id: "testId".into(), secret: "testSecret".into() };
        let sign = |method, path, body: &str| {
            let moment = Moment { date: "2024-01-02T03:04:05Z".into(), nonce: "1704164645123456".into() };
            key.headers(method, path, body.as_bytes(), moment).remove(0).1
        };
        let body = r#"[{"cmd":"add","fields":{"id":1,"title":"hello"}}]"#;
        assert_eq!(
            sign("POST", "/v3/openapi/apps/demo_app/main/actions/bulk", body),
            "OPENSEARCH testId:lDaEaFSJGALZcKccJe+QkSQhy3o="
        );
        assert_eq!(sign("GET", "/v3/openapi/apps/demo_app", ""), "OPENSEARCH testId:4qNN9bTTuJPG61QPtyW/GtbEqLg=");
    }
}
