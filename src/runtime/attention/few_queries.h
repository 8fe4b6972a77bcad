// Attention of so few queries, as in a decoding step, that they would leave most lanes of a panel
// idle. Nothing is packed: the scores are dot products, the lanes of the softmax hold keys, and
// each result is a weighted sum of the values' rows.

#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// Gives nothing for any other attention.
Task bindFewQueries(const Attention& step, Binder& binder);

}  // namespace lazuli::runtime
