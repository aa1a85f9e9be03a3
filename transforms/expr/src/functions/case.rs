//! Upper and lower case, by Unicode's full rules.

use cofferdam_sdk::Type;

use super::text::{write, write_chars};
use super::{Overload, plain};
use crate::call::{Call, Outcome};
use crate::vector::{Data, Texts};

pub(super) const TABLE: &[Overload] = &[
    plain("lower", "string", Type::String, lower),
    plain("upper", "string", Type::String, |call| {
        recase(call, u8::to_ascii_uppercase, char::to_uppercase, str::to_uppercase)
    }),
    plain("initcap", "string", Type::String, |call| call.texts(|row, out| initcap(row.str(0), out))),
];

/// Loops over whole blocks compile to SIMD, with few checks for the time limit between them.
const BLOCK: usize = 64;

/// Visits each character that is not ASCII, with its position.
#[inline(always)]
fn beyond_ascii(text: &str, mut visit: impl FnMut(usize, char)) {
    let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for (start, block) in (0..).step_by(BLOCK).zip(blocks.iter().chain([&last])) {
        let words: [u64; BLOCK / 8] = std::array::from_fn(|at| u64::from_le_bytes(block.as_chunks().0[at]));
        const HIGH: u64 = 0x8080_8080_8080_8080;
        if words.iter().fold(0, |all, word| all | word) & HIGH == 0 {
            continue;
        }
        for (start, word) in (start..).step_by(8).zip(words) {
            // The first byte of such a character has both top bits set.
            let mut firsts = word & word << 1 & HIGH;
            while firsts != 0 {
                let at = start + firsts.trailing_zeros() as usize / 8;
                text[at..].chars().take(1).for_each(|c| visit(at, c));
                firsts &= firsts - 1;
            }
        }
    }
}

pub fn lower(call: &mut Call) -> Data {
    recase(call, u8::to_ascii_lowercase, char::to_lowercase, str::to_lowercase)
}

/// Maps the whole buffer in place, and then anew the few rows in which that cannot be done.
fn recase<C: ExactSizeIterator<Item = char>>(
    call: &mut Call,
    ascii: impl Fn(&u8) -> u8,
    character: fn(char) -> C,
    whole: fn(&str) -> String,
) -> Data {
    let source = call.args[0].texts();
    let mut bytes = source.all().to_vec();
    let (blocks, rest) = bytes.as_chunks_mut::<BLOCK>();
    blocks.iter_mut().for_each(|block| block.iter_mut().for_each(|byte| *byte = ascii(byte)));
    rest.iter_mut().for_each(|byte| *byte = ascii(byte));
    let mut irregular = Vec::new();
    beyond_ascii(source.buffer.text(), |at, c| {
        let mut mapped = character(c);
        match (mapped.len(), mapped.next()) {
            // The lower case of a sigma depends on its place in the word.
            (1, Some(mapped)) if mapped.len_utf8() == c.len_utf8() && c != 'Σ' => {
                mapped.encode_utf8(&mut bytes[at..]);
            }
            _ => irregular.push(at),
        }
    });
    if irregular.is_empty() {
        return Data::Text(Texts::new(&Type::String, bytes, source.spans.clone()));
    }
    let spans = call.each(|row| {
        let (range, start) = (source.range(row.at), bytes.len() as u32);
        if irregular.get(irregular.partition_point(|at| *at < range.start)).is_none_or(|at| *at >= range.end) {
            return Ok(source.spans[row.at]);
        }
        write(&whole(row.str(0)), &mut bytes).map(|()| [start, bytes.len() as u32])
    });
    Data::Text(Texts::new(&Type::String, bytes, spans))
}

fn initcap(text: &str, out: &mut Vec<u8>) -> Outcome<()> {
    for word in text.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let Some(first) = word.chars().next() else { continue };
        let mut upper = first.to_uppercase();
        write_chars(upper.next().into_iter().chain(upper.flat_map(char::to_lowercase)), out)?;
        if word.is_ascii() {
            out.extend(word.bytes().skip(1).map(|byte| byte.to_ascii_lowercase()));
        } else {
            // Lowering the whole word gives a final sigma its own form.
            write_chars(word.to_lowercase().chars().skip(first.to_lowercase().len()), out)?;
        }
    }
    Ok(())
}
