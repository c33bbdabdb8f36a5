//! libFuzzer's entry point. `tests/fuzz/run` builds and starts it.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| memlift_fuzz::check(input));
