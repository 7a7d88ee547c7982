//! The parity, property and end-to-end tests.

mod asking;
mod command_line;
mod common;
mod comparing;
mod curriculum;
mod data_sets;
mod decoders;
mod documents;
mod downloads;
mod formats;
mod golden;
mod gradients;
mod kernels;
mod metrics;
mod model_files;
mod pipeline;
mod protocol;
mod rendering;
mod reward;
mod servers;
mod serving;
mod text_gradients;
mod training;
