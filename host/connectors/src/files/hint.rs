//! Spells out the setting that a message advises.

use cofferdam_core::Type;

/// The line of a job file that gives a column its type.
pub(super) fn types_setting(name: &str, ty: &Type) -> String {
    let scalar = |text: &str| {
        let word =
            text.starts_with(char::is_alphabetic) && text.chars().all(|part| part.is_alphanumeric() || part == '_');
        let keyword = ["null", "true", "false"].contains(&text.to_lowercase().as_str());
        if word && !keyword { text.to_owned() } else { serde_json::Value::from(text).to_string() }
    };
    format!("`types: {{ {}: {} }}`", scalar(name), scalar(&ty.to_string()))
}
