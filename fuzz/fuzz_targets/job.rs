#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    cofferdam_fuzz::job::check(input);
});
