// What a graph that fails leaves behind. Eager would have stopped at the op that failed, so every
// storage goes back to what it held then. All of this is about the current `PendingWork`, and
// needs `graphLock()`.

#pragma once

#include <span>

#include "lazy/storage.h"

namespace lazuli::lazy {

/// Until `leaveStep`, what this thread writes is taken back by any failure.
void enterStep();
void leaveStep();

/// Whether a failure could take back a write that is made now, though it needs no op.
bool mayTakeBackWrites();

/// For `parameter.data = later`, and a buffer that is assigned: a failure takes that back too.
void noteReplacement(const at::Tensor& earlier, const at::Tensor& later);

/// Whether reading a tensor could raise the error of an earlier op.
bool mayRaiseOnRead();

/// Takes back what was done after `failed`, one of a graph's `ops`. A tensor that is newer than the
/// failure is lost if it depends on it.
void rollBackTo(const OpNode& failed, std::span<const OpNode* const> ops,
                const std::shared_ptr<Failure>& failure);
/// For a failure that is no single op's: takes back all that is pending on a device.
void rollBackDevice(int ordinal, std::span<const OpNode* const> ops,
                    const std::shared_ptr<Failure>& failure);

/// Whether eager would not have come to make this storage, because of the last cut's failure.
bool followsFailure(const Storage& storage);

}  // namespace lazuli::lazy
