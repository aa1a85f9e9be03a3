//! String functions. Positions count characters, from 1.

use cofferdam_sdk::Type::{self, Bool, Int32};
use memchr::memmem;

use super::{Overload, plain, planned};
use crate::call::{Call, Outcome, Row, Site};
use crate::term::{Form, Planned};
use crate::vector::Data;

const STRING: Type = Type::String;
/// The longest value that `repeat`, `lpad` and `rpad` make, in bytes.
const MAX_LENGTH: usize = 16 << 20;

pub(super) const TABLE: &[Overload] = &[
    planned("||", "any any", join),
    planned("concat", "any any*", |site| as_text(site)?.seeing_nulls().call(STRING, concatenate)),
    planned("concat_ws", "string any any*", |site| as_text(site)?.seeing_nulls().call(STRING, concatenate_with)),
    plain("length, char_length, character_length", "string", Int32, |call| call.ints(|row| Ok(length(row.str(0))))),
    plain("length, octet_length", "bytes", Int32, byte_length),
    plain("btrim", "string string?", STRING, |call| call.slices(|row| Ok(row.str(0).trim_matches(trimmed(row))))),
    plain("ltrim", "string string?", STRING, |call| call.slices(|row| Ok(row.str(0).trim_start_matches(trimmed(row))))),
    plain("rtrim", "string string?", STRING, |call| call.slices(|row| Ok(row.str(0).trim_end_matches(trimmed(row))))),
    // A quoted second argument of `substring` is a pattern, even if it looks like a number.
    planned("substring", "string string", super::pattern::substring),
    plain("substr, substring", "string integer integer?", STRING, |call| {
        call.slices(|row| substring(row.str(0), row.int(1), row.given(2).map(|arg| row.int(arg))))
    }),
    plain("left", "string integer", STRING, |call| {
        call.slices(|row| Ok(split(row.str(0), row.int(1).unsigned_abs(), row.int(1) < 0).0))
    }),
    plain("right", "string integer", STRING, |call| {
        call.slices(|row| Ok(split(row.str(0), row.int(1).unsigned_abs(), row.int(1) >= 0).1))
    }),
    plain("overlay", "string string integer integer?", STRING, |call| call.texts(overlay)),
    plain("strpos", "string string", Int32, |call| {
        call.ints(|row| Ok(find(row.bytes(0), row.bytes(1)).map_or(0, |at| length(&row.str(0)[..at]) + 1)))
    }),
    plain("starts_with, ^@", "string string", Bool, |call| {
        call.bools(|row| Ok(row.bytes(0).starts_with(row.bytes(1))))
    }),
    plain("ends_with", "string string", Bool, |call| call.bools(|row| Ok(row.bytes(0).ends_with(row.bytes(1))))),
    planned("replace", "string string string", replace),
    plain("translate", "string string string", STRING, |call| {
        call.texts(|row, out| {
            let swap =
                |c| row.str(1).chars().position(|from| from == c).map_or(Some(c), |at| row.str(2).chars().nth(at));
            write_chars(row.str(0).chars().filter_map(swap), out)
        })
    }),
    plain("split_part", "string string integer", STRING, |call| {
        call.slices(|row| split_part(row.str(0), row.str(1), row.int(2)))
    }),
    plain("lpad", "string integer string?", STRING, |call| call.texts(|row, out| pad(row, true, out))),
    plain("rpad", "string integer string?", STRING, |call| call.texts(|row, out| pad(row, false, out))),
    plain("repeat", "string integer", STRING, |call| {
        call.texts(|row, out| write(&row.str(0).repeat(bounded(row.int(1), row.str(0).len())?), out))
    }),
    plain("reverse", "string", STRING, |call| call.texts(|row, out| write_chars(row.str(0).chars().rev(), out))),
    plain("ascii", "string", Int32, |call| call.ints(|row| Ok(row.str(0).chars().next().map_or(0, |c| c as i64)))),
    plain("chr", "integer", STRING, |call| {
        call.texts(|row, out| {
            let character = u32::try_from(row.int(0)).ok().and_then(char::from_u32).filter(|c| *c != '\0');
            write_chars([character.ok_or("there is no such character")?], out)
        })
    }),
];

#[inline(always)]
pub fn write(text: &str, out: &mut Vec<u8>) -> Outcome<()> {
    out.extend_from_slice(text.as_bytes());
    Ok(())
}

#[inline(always)]
pub fn write_chars(chars: impl IntoIterator<Item = char>, out: &mut Vec<u8>) -> Outcome<()> {
    for c in chars {
        if c.is_ascii() { out.push(c as u8) } else { out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()) }
    }
    Ok(())
}

#[inline]
fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

fn byte_length(call: &mut Call) -> Data {
    Data::Int(call.args[0].texts().spans.iter().map(|[start, end]| i64::from(end - start)).collect())
}

fn as_text(site: Site) -> Planned<Site> {
    Ok(Site { args: site.args.iter().map(|arg| arg.to(&STRING)).collect::<Planned<_>>()?, ..site })
}

fn join(site: Site) -> Planned {
    let binary = site.types().contains(&Type::Binary) && site.args.iter().all(|it| it.untyped || it.ty == Type::Binary);
    let ty = if binary { Type::Binary } else { STRING };
    let structured = |ty: &Type| matches!(ty, Type::Json | Type::List(_) | Type::Vector(_));
    if (!binary && !site.types().contains(&STRING)) || site.types().iter().any(structured) {
        return Err("`||` joins a string with a plain value; cast with `::text`".into());
    }
    // A chain becomes one call, so that each piece is copied once.
    let mut args = Vec::new();
    for arg in &site.args {
        let arg = arg.to(&ty)?;
        match &*arg.form {
            Form::Call(inner) if inner.name == site.name => args.extend_from_slice(&inner.args),
            _ => args.push(arg),
        }
    }
    Site::new(site.name, args).call(ty, concatenate)
}

fn concatenate(call: &mut Call) -> Data {
    let pieces: Vec<_> = call.args.iter().map(|arg| (arg.texts(), arg.nulls.as_slice())).collect();
    call.texts(|row, out| {
        pieces.iter().filter(|(_, nulls)| !nulls[row.at]).for_each(|(texts, _)| texts.append(row.at, out));
        Ok(())
    })
}

fn concatenate_with(call: &mut Call) -> Data {
    call.nulls.iter_mut().zip(&call.args[0].nulls).for_each(|(null, separator)| *null |= separator);
    call.texts(|row, out| {
        for (count, piece) in row.args[1..].iter().filter(|piece| !piece.nulls[row.at]).enumerate() {
            if count > 0 {
                row.args[0].texts().append(row.at, out);
            }
            piece.texts().append(row.at, out);
        }
        Ok(())
    })
}

#[inline(always)]
fn trimmed(row: Row) -> impl Fn(char) -> bool {
    let set = row.given(1).map(|arg| row.str(arg));
    move |c| set.map_or(c == ' ', |set| set.contains(c))
}

/// Splits `count` characters from the start of `text`, or from its end.
#[inline]
fn split(text: &str, count: u64, from_end: bool) -> (&str, &str) {
    let count = count.min(text.len() as u64) as usize;
    let at = match from_end {
        false if text.as_bytes()[..count].is_ascii() => count,
        true if text.as_bytes()[text.len() - count..].is_ascii() => text.len() - count,
        false => text.char_indices().nth(count).map_or(text.len(), |(at, _)| at),
        true => text.char_indices().nth_back(count - 1).map_or(0, |(at, _)| at),
    };
    text.split_at(at)
}

#[inline]
fn substring(text: &str, start: i64, length: Option<i64>) -> Outcome<&str> {
    let rest = split(text, start.max(1) as u64 - 1, false).1;
    match length {
        None => Ok(rest),
        Some(..0) => Err("the length is negative".into()),
        Some(length) => Ok(split(rest, length.saturating_add(start.min(1).saturating_sub(1)).max(0) as u64, false).0),
    }
}

fn overlay(row: Row, out: &mut Vec<u8>) -> Outcome<()> {
    let (text, start) = (row.str(0), row.int(2));
    let length = row.given(3).map_or_else(|| self::length(row.str(1)), |arg| row.int(arg));
    write(substring(text, 1, Some(start.saturating_sub(1)))?, out)?;
    write(row.str(1), out)?;
    write(substring(text, start.saturating_add(length), None)?, out)
}

#[inline(always)]
fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    if let [byte] = part { memchr::memchr(*byte, text) } else { memmem::find(text, part) }
}

fn replace(site: Site) -> Planned {
    let finder = site.setting(&[1], |texts| Ok(memmem::Finder::new(texts[0]).into_owned()))?;
    site.call(STRING, move |call| {
        call.texts(|row, out| {
            let (finder, mut rest) = (finder.get(row)?, row.str(0));
            while let Some(at) = finder.find(rest.as_bytes()).filter(|_| !finder.needle().is_empty()) {
                write(&rest[..at], out)?;
                row.args[2].texts().append(row.at, out);
                rest = &rest[at + finder.needle().len()..];
            }
            write(rest, out)
        })
    })
}

#[inline]
fn split_part<'a>(mut text: &'a str, separator: &str, position: i64) -> Outcome<&'a str> {
    let skipped = match position {
        0 => return Err("the position must not be zero".into()),
        _ if separator.is_empty() => return Ok(if position.unsigned_abs() == 1 { text } else { "" }),
        1.. => position - 1,
        _ => text.matches(separator).count() as i64 + 1 + position,
    };
    for _ in 0..skipped {
        let Some(at) = find(text.as_bytes(), separator.as_bytes()) else { return Ok("") };
        text = &text[at + separator.len()..];
    }
    Ok(if skipped < 0 { "" } else { find(text.as_bytes(), separator.as_bytes()).map_or(text, |at| &text[..at]) })
}

/// `count`, unless that many pieces of `size` bytes would be too long.
fn bounded(count: i64, size: usize) -> Outcome<usize> {
    match usize::try_from(count.max(0)) {
        _ if size == 0 => Ok(0),
        Ok(count) if count <= MAX_LENGTH / size => Ok(count),
        _ => Err("the result would be longer than 16 MiB".into()),
    }
}

fn pad(row: Row, before: bool, out: &mut Vec<u8>) -> Outcome<()> {
    let length = bounded(row.int(1), 1)?;
    let text = split(row.str(0), length as u64, false).0;
    let fill = row.given(2).map_or(" ", |arg| row.str(arg)).chars().cycle().take(length - text.chars().count());
    if before {
        write_chars(fill, out).and_then(|()| write(text, out))
    } else {
        write(text, out).and_then(|()| write_chars(fill, out))
    }
}
