//! Names for what a url leads to, which are the same whatever its login is.

use cofferdam_connectors::{is_remote, split_options};

/// The options that pick a server or a database.
const OF_DATABASE: [&str; 5] = ["host", "port", "socket", "dbname", "endpoint"];
/// Those that may pick a schema within it.
const OF_SCHEMA: [&str; 2] = ["options", "schema"];

/// A url as messages name it: without its login and its options.
pub fn public(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (before, options) = split_options(rest);
    // What looks like options may be the end of a password that was not encoded.
    if options.contains('@') && reqwest::Url::parse(url).is_err() {
        return format!("{scheme}://…");
    }
    let place = before.rsplit('@').next().unwrap_or_default();
    format!("{scheme}://{}", place.split(|mark| mark == '?' && !is_remote(url)).next().unwrap_or_default())
}

/// A url as the run state names it, so that two which lead to different tables or files differ.
pub(crate) fn identity(url: &str) -> String {
    with_options(url, &[&OF_DATABASE[..], &OF_SCHEMA].concat())
}

pub(crate) fn is_one_database(one: &str, other: &str) -> bool {
    with_options(one, &OF_DATABASE) == with_options(other, &OF_DATABASE)
}

fn with_options(url: &str, names: &[&str]) -> String {
    let options = url.split_once("://").and_then(|(_, rest)| split_options(rest).1.strip_prefix('?'));
    let is_kept = |option: &&str| option.split_once('=').is_some_and(|(name, _)| names.contains(&name));
    let mut kept: Vec<_> = options.unwrap_or_default().split('&').filter(is_kept).collect();
    kept.sort_unstable();
    if kept.is_empty() { public(url) } else { format!("{}?{}", public(url), kept.join("&")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_is_in_a_name() {
        for (url, name) in [
            ("postgres://me:p@ss?word@db/shop?sslmode=require", "postgres://db/shop"),
            ("postgres://db/shop?user=me@corp&password=word", "postgres://db/shop"),
            ("mysql://db/shop?ssl-mode=REQUIRED&password=p@ss", "mysql://db/shop"),
            ("postgres://me:pass?word=1@db/shop", "postgres://…"),
            ("https://models/v1?word", "https://models/v1"),
            ("s3://id:word@lake/day-?.csv?session_token=word", "s3://lake/day-?.csv"),
        ] {
            assert_eq!([public(url), identity(url)], [name; 2]);
        }
    }

    #[test]
    fn only_options_that_lead_elsewhere_tell_urls_apart() {
        let url = "postgres://me@db?port=1&password=word&dbname=a";
        assert_eq!(identity(url), "postgres://db?dbname=a&port=1");
        assert!(!is_one_database(url, "postgres://db?dbname=b&port=1"));
        let in_schema = "postgres://db?dbname=a&options=-c%20search_path%3Dx&port=1";
        assert!(is_one_database(url, in_schema) && identity(url) != identity(in_schema));
    }
}
