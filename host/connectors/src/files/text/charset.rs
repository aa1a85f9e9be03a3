//! Character encodings other than UTF-8.

use cofferdam_core::{Error, Result};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub(super) fn named(label: Option<&str>) -> Result<&'static Encoding> {
    let Some(label) = label else { return Ok(UTF_8) };
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::job(format!("there is no encoding `{label}`"))
            .help("some are utf-8, utf-16le, windows-1252, iso-8859-2, gbk, gb18030, big5, shift_jis and euc-kr")
            .at("encoding")
    })
}

/// An encoding to write in.
#[derive(Clone)]
pub(super) struct Charset {
    label: String,
    pub encoding: &'static Encoding,
    /// The standard takes ASCII and Latin-1 for windows-1252, which holds more than they do.
    highest: Option<char>,
}

impl Charset {
    pub fn new(label: Option<&str>) -> Result<Self> {
        let (encoding, label) = (named(label)?, label.unwrap_or_default().to_lowercase());
        let narrower = encoding == WINDOWS_1252 && !label.contains("1252");
        let highest = narrower.then_some(if label.contains("ascii") { '\x7F' } else { '\u{FF}' });
        Ok(Self { label, encoding, highest })
    }

    pub fn is_utf16(&self) -> bool {
        self.encoding == UTF_16LE || self.encoding == UTF_16BE
    }

    /// The bytes of `text`, if they would be read back the same.
    pub fn encode(&self, text: &str) -> Option<Vec<u8>> {
        if self.is_utf16() {
            let bytes = if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Some(text.encode_utf16().flat_map(bytes).collect());
        }
        // Some encoders swap a character for one that looks like it, and do not say so.
        let (bytes, ..) = self.encoding.encode(text);
        let within = self.highest.is_none_or(|highest| text.chars().all(|found| found <= highest));
        (within && self.encoding.decode_without_bom_handling(&bytes).0 == text).then(|| bytes.into_owned())
    }

    /// Says which character of `text` stands in the way of [`Charset::encode`].
    pub fn obstacle(&self, text: &str) -> String {
        let lost = text.chars().find(|character| self.encode(character.encode_utf8(&mut [0; 4])).is_none());
        let lost = lost.map_or("this text".into(), |lost| format!("{lost:?} (U+{:04X})", u32::from(lost)));
        format!("{} cannot hold {lost}; choose another `encoding:`", self.label)
    }
}
