#!/bin/sh
# The stable rustdoc, writing JSON. If cargo itself saw RUSTC_BOOTSTRAP, it would rebuild most dependencies.
RUSTC_BOOTSTRAP=1 exec rustdoc -Zunstable-options --output-format=json --document-hidden-items "$@"
