// What Python needs from the device to keep a failed step from landing halfway.

#include "lazy/executor.h"
#include "lazy/kernels.h"
#include "lazy/recovery.h"

namespace lazuli::lazy {

void registerRecoveryOps() {
  library("lazuli")
      .def("_begin_step(int parameters, bool runs_checks) -> ()",
           [](int64_t parameters, bool runsChecks) {
             noteSite();
             beginOptimizerStep(parameters, runsChecks);
           })
      .def("_leave_step() -> ()",
           [] {
             auto lock = graphLock();
             leaveStep();
           })
      .def("_note_replacement",
           [](const at::Tensor& earlier, const at::Tensor& later) {
             auto lock = graphLock();
             noteReplacement(earlier, later);
           })
      .def("_may_raise_on_read",
           [] {
             auto lock = graphLock();
             return mayRaiseOnRead();
           })
      .def("_is_lost",
           [](const at::Tensor& tensor) {
             auto lock = graphLock();
             return Storage::of(tensor).isLost();
           })
      .def("_follows_failure", [](const at::Tensor& tensor) {
        auto lock = graphLock();
        return followsFailure(Storage::of(tensor));
      });
}

}  // namespace lazuli::lazy
