#include "backends/early_return.h"

namespace lazuli {
namespace {

thread_local int earlyReturns = 0;

}  // namespace

EarlyReturn::EarlyReturn() { ++earlyReturns; }
EarlyReturn::~EarlyReturn() { --earlyReturns; }
bool EarlyReturn::isWanted() { return earlyReturns > 0; }

}  // namespace lazuli
