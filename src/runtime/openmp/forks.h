#pragma once

namespace lazuli::runtime {

/// With GNU's OpenMP a child would wait for ever for the workers of the thread that forked. After
/// this call they are dismissed first, and both processes start new ones.
void dismissWorkersBeforeForks();

}  // namespace lazuli::runtime
