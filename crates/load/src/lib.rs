//! A YCSB-style MongoDB workload.
