//! Processors, kernels and servers that no machine at hand has, from mocks and built recordings.

mod counters;
mod debuginfod;
mod kernel;
mod recordings;
