//! The perflane dispatcher: intake and the loop around the scheduler.
