//! The entry point of the worker that reads a file.

fn main() {
    #[cfg(target_arch = "wasm32")]
    h2s_web::files::start();
}
