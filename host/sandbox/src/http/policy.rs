//! Which hosts and addresses a node may reach. Pure functions: nothing here connects.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use reqwest::Url;

/// A scheme, host and port. It parses from `api.example.com`, which means HTTPS on port 443, or
/// from a URL with no path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(Url);

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("https://{text}")) };
        let bare = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        url.ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && bare(url) && !text.contains('*'))
            .map(Self)
            .ok_or_else(|| format!("`{text}` is not a host; write it as api.example.com or http://10.0.0.5:8080"))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl Origin {
    pub(super) fn covers(&self, url: &Url) -> bool {
        url.scheme() == self.0.scheme()
            && url.origin() == self.0.origin()
            && url.username().is_empty()
            && url.password().is_none()
    }
}

/// Whether a listed host's name may lead to `address`.
pub(super) fn may_connect(address: IpAddr, listed: &[IpAddr]) -> bool {
    listed.iter().any(|listed| listed.to_canonical() == address.to_canonical()) || is_public(address)
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let special =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(special || v4.is_private() || v4.is_loopback() || v4.is_link_local() || v4.is_documentation())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_or_listed_addresses_are_allowed() {
        let allowed = |address: &str, listed: &[IpAddr]| may_connect(address.parse().unwrap(), listed);
        let inside = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200 0.0.0.0 255.255.255.255 \
                      224.0.0.1 ::1 :: fe80::1 fd00:ec2::254 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: 2001::1 ff02::1";
        for address in inside.split_whitespace() {
            assert!(!allowed(address, &[]), "{address}");
            assert!(allowed(address, &[address.parse().unwrap()]), "{address}");
        }
        for address in ["8.8.8.8", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::808:808"] {
            assert!(allowed(address, &[]), "{address}");
        }
    }

    #[test]
    fn an_origin_covers_only_its_own_scheme_host_and_port() {
        let origin: Origin = "API.example.com".parse().unwrap();
        let covers = |url: &str| origin.covers(&url.parse().unwrap());
        assert!(covers("https://api.example.com:443/v1?q=1"));
        let others = "http://api.example.com/ https://api.example.com:444/ https://api.example.com.example.org/ \
                      https://api.example.com@example.org/ https://user@api.example.com/ blob:https://api.example.com/x";
        for url in others.split_whitespace() {
            assert!(!covers(url), "{url}");
        }
        for text in ["*.example.com", "example.com/path", "ftp://example.com", "https://a:b@example.com"] {
            assert!(text.parse::<Origin>().is_err(), "{text}");
        }
    }
}
