//! The screens beside the reader itself.

mod grid;
mod home;

pub(super) use grid::grid;
pub(super) use home::home;
