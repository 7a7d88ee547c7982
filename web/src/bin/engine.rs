//! The entry point of the worker that runs the models.

fn main() {
    #[cfg(target_arch = "wasm32")]
    h2s_web::engine::start();
}
