//! What perflane's dispatcher and workers share.
