// What the Python extension needs of the lazy device. It shows no PyTorch type.

#pragma once

#include "engine/graph_cache.h"
#include "engine/trace.h"

namespace lazuli::lazy {

/// Makes `"lazy"` a working device. `findSite` is called for each op, with no lock held.
void install(Site (*findSite)());

/// Ends the step, and then makes `next` the current engine. Data goes over when a graph needs it.
void selectEngine(GraphCache& next);

}  // namespace lazuli::lazy
