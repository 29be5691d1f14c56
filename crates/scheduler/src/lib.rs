//! The pure scheduler of perflane, and its simulator.
