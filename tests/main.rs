//! End-to-end tests, through the real binary. They are one program, so that it is linked once.
//!
//! Modules behind the `servers` feature need what `cargo xtask test` installs and starts.

mod project;
mod text_files;
