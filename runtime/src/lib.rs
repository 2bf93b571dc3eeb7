//! Array expressions compiled to fused OpenCL kernels, for CPUs and GPUs.
