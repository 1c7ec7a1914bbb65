//! Resampling and rearranging images.
