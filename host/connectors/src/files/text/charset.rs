//! Character encodings other than UTF-8.

use cofferdam_core::{Error, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

pub(super) fn named(label: Option<&str>) -> Result<&'static Encoding> {
    let Some(label) = label else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::job(format!("there is no encoding `{label}`"))
            .help("some are utf-8, utf-16le, windows-1252, iso-8859-2, gbk, gb18030, big5, shift_jis and euc-kr")
            .at("encoding")
    })
}

pub(super) fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

/// `text` in `encoding`, if it would be read back the same.
pub(super) fn encode(text: &str, encoding: &'static Encoding) -> Option<Vec<u8>> {
    if is_utf16(encoding) {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Some(text.encode_utf16().flat_map(bytes).collect());
    }
    // Some encoders swap a character for one that looks like it, and do not say so.
    let (bytes, ..) = encoding.encode(text);
    (encoding.decode_without_bom_handling(&bytes).0 == text).then(|| bytes.into_owned())
}

/// Says which character of `text` stands in the way of [`encode`].
pub(super) fn obstacle(text: &str, encoding: &'static Encoding) -> String {
    let lost = text.chars().find(|character| encode(character.encode_utf8(&mut [0; 4]), encoding).is_none());
    let lost = lost.map_or("this text".into(), |lost| format!("{lost:?} (U+{:04X})", u32::from(lost)));
    format!("{} cannot hold {lost}; choose another `encoding:`", encoding.name())
}
