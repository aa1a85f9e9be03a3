//! `extism CSV WASM LIBEXTISM`: one call for each record, through the C API of Extism's own build.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use bench_peers::{Described, argument, measure};
use libloading::Library;

type Plugin = *mut c_void;
type New = unsafe extern "C" fn(*const u8, u64, *mut c_void, u64, bool, *mut *mut c_char) -> Plugin;
type Call = unsafe extern "C" fn(Plugin, *const c_char, *const u8, u64) -> i32;
type Output<T> = unsafe extern "C" fn(Plugin) -> T;

fn main() -> Result<()> {
    let wasm = std::fs::read(argument(2)?)?;
    // SAFETY: the library is libextism, and the signatures are those of its `extism.h`.
    let (library, plugin, call, data, length);
    unsafe {
        library = Library::new(argument(3)?)?;
        let new = library.get::<New>(b"extism_plugin_new")?;
        plugin = new(wasm.as_ptr(), wasm.len() as u64, null_mut(), 0, false, null_mut());
        call = *library.get::<Call>(b"extism_plugin_call")?;
        data = *library.get::<Output<*const u8>>(b"extism_plugin_output_data")?;
        length = *library.get::<Output<u64>>(b"extism_plugin_output_length")?;
    }
    ensure!(!plugin.is_null(), "Extism did not load the plug-in");
    measure(|notes, meter| {
        let described = meter.time(|| {
            let mut described = Described::for_batch(notes);
            for note in notes.iter() {
                // SAFETY: the plug-in is live, and its output is not used past the next call.
                let output = unsafe {
                    let status = call(plugin, c"describe".as_ptr(), note.as_ptr(), note.len() as u64);
                    ensure!(status == 0, "the plug-in failed");
                    std::slice::from_raw_parts(data(plugin), length(plugin) as usize)
                };
                let (head, words) = output.split_last_chunk().context("the output is too short")?;
                described.push(i64::from_le_bytes(*words), str::from_utf8(head)?);
            }
            Ok(described)
        })?;
        meter.count_all(&described);
        Ok(())
    })
}
