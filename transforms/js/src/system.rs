//! The clock and random numbers, which a component gets from WASI.

#[cfg(target_family = "wasm")]
#[allow(unsafe_code, clippy::all, clippy::restriction, reason = "generated code, and a symbol for QuickJS")]
mod component {
    wit_bindgen::generate!({
        inline: "
            package cofferdam:js;
            world system {
                import wasi:clocks/wall-clock@0.2.0;
                import wasi:random/random@0.2.0;
            }
            package wasi:clocks@0.2.0 {
                interface wall-clock {
                    record datetime { seconds: u64, nanoseconds: u32 }
                    now: func() -> datetime;
                }
            }
            package wasi:random@0.2.0 {
                interface random { get-random-u64: func() -> u64; }
            }
        ",
        generate_all,
    });

    /// QuickJS's C library asks for the time through this.
    #[unsafe(no_mangle)]
    extern "C" fn __rquickjs_host_now_us() -> f64 {
        let now = wasi::clocks::wall_clock::now();
        now.seconds as f64 * 1e6 + f64::from(now.nanoseconds / 1000)
    }
}

#[cfg(target_family = "wasm")]
pub use component::wasi::random::random::get_random_u64 as random;

#[cfg(not(target_family = "wasm"))]
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
