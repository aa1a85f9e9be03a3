//! Faster `split`, `toUpperCase` and `toLowerCase`, where data scripts spend much of their time.
//!
//! QuickJS adds each piece to an array as it would any property, and looks up the case of each
//! character. These take the plain cases, and leave all others to the original methods.

#![expect(unsafe_code, reason = "the safe wrappers cost as much as these methods save")]

use std::ffi::{CStr, c_int};
use std::slice;

use rquickjs::qjs::{self, JSContext, JSValue};
use rquickjs::{Ctx, Object, Value};

const SPLIT: c_int = 0;
const UPPER: c_int = 1;
const LOWER: c_int = 2;

pub fn speed_up(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    let prototype: Object = ctx.eval("String.prototype")?;
    let methods: [(&CStr, _, _); 3] = [(c"split", 2, SPLIT), (c"toUpperCase", 0, UPPER), (c"toLowerCase", 0, LOWER)];
    for (name, length, which) in methods {
        let original: Value = prototype.get(name.to_str()?)?;
        // SAFETY: QuickJS takes its own reference to the one value of data, and gives us the function's.
        let faster = unsafe {
            let (raw, mut data) = (ctx.as_raw().as_ptr(), original.as_raw());
            let function = qjs::JS_NewCFunctionData2(raw, Some(method), name.as_ptr(), length, which, 1, &mut data);
            Value::from_raw(ctx.clone(), function)
        };
        prototype.set(name.to_str()?, faster)?;
    }
    Ok(())
}

unsafe extern "C" fn method(
    ctx: *mut JSContext,
    this: JSValue,
    count: c_int,
    arguments: *mut JSValue,
    which: c_int,
    original: *mut JSValue,
) -> JSValue {
    // SAFETY: QuickJS passes a live context, `count` live arguments, and the data given above.
    unsafe {
        let result = match which {
            SPLIT if count == 1 => split(ctx, this, *arguments),
            UPPER => recase(ctx, this, <[u8]>::to_ascii_uppercase),
            LOWER => recase(ctx, this, <[u8]>::to_ascii_lowercase),
            _ => None,
        };
        result.unwrap_or_else(|| qjs::JS_Call(ctx, *original, this, count, arguments))
    }
}

/// A string as WTF-8, which keeps half a surrogate pair. For ASCII it is the string's own memory.
struct Bytes<'a>(*mut JSContext, &'a [u8]);

impl Bytes<'_> {
    /// # Safety
    ///
    /// The context and the value must be alive, here and in the functions below.
    unsafe fn of(ctx: *mut JSContext, value: JSValue) -> Option<Self> {
        let mut length = 0;
        // SAFETY: a pointer that is not null leads to `length` bytes, until it is freed.
        unsafe {
            let start = qjs::JS_IsString(value).then(|| qjs::JS_ToCStringLen(ctx, &mut length, value))?;
            (!start.is_null()).then(|| Self(ctx, slice::from_raw_parts(start.cast(), length)))
        }
    }

    fn new_string(&self, bytes: &[u8]) -> JSValue {
        // SAFETY: the context is alive, and QuickJS copies the bytes.
        unsafe { qjs::JS_NewStringLen(self.0, bytes.as_ptr().cast(), bytes.len() as _) }
    }
}

impl Drop for Bytes<'_> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `JS_ToCStringLen`, and is freed only here.
        unsafe { qjs::JS_FreeCString(self.0, self.1.as_ptr().cast()) }
    }
}

unsafe fn split(ctx: *mut JSContext, text: JSValue, separator: JSValue) -> Option<JSValue> {
    // SAFETY: the caller vouches for the arguments, and the array takes over the pieces. No piece
    // is an exception: each is shorter than the text, and the sandbox traps when memory runs out.
    unsafe {
        let [separator] = *Bytes::of(ctx, separator)?.1 else { return None };
        let text = Bytes::of(ctx, text)?;
        let (mut pieces, mut start) = (Vec::with_capacity(64), 0);
        each_position(text.1, separator, |end| {
            pieces.push(text.new_string(&text.1[start..end]));
            start = end + 1;
        });
        pieces.push(text.new_string(&text.1[start..]));
        Some(qjs::JS_NewArrayFrom(ctx, pieces.len() as c_int, pieces.as_ptr()))
    }
}

/// Looks at eight bytes at once. Pieces are short, so a search for each would cost more.
#[inline]
fn each_position(bytes: &[u8], wanted: u8, mut found: impl FnMut(usize)) {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7F; 8]);
    let (words, rest) = bytes.as_chunks::<8>();
    let mut last = [!wanted; 8];
    last[..rest.len()].copy_from_slice(rest);
    for (at, word) in words.iter().chain([&last]).enumerate() {
        let differences = u64::from_le_bytes(*word) ^ u64::from_le_bytes([wanted; 8]);
        let mut equal = !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS);
        while equal != 0 {
            found(at * 8 + equal.trailing_zeros() as usize / 8);
            equal &= equal - 1;
        }
    }
}

unsafe fn recase(ctx: *mut JSContext, text: JSValue, change: impl Fn(&[u8]) -> Vec<u8>) -> Option<JSValue> {
    // SAFETY: the caller vouches for the arguments.
    let text = unsafe { Bytes::of(ctx, text) }?;
    text.1.is_ascii().then(|| text.new_string(&change(text.1)))
}
