// What the hooks around an optimizer's step need from the device.

#include "lazy/executor.h"
#include "lazy/kernels.h"
#include "lazy/recovery.h"

namespace lazuli::lazy {

void registerOptimizerSupport() {
  library("lazuli")
      .def("_begin_step(int parameters, bool runs_checks) -> ()",
           [](int64_t parameters, bool runsChecks) {
             noteSite();
             beginOptimizerStep(parameters, runsChecks);
           })
      .def("_leave_step() -> ()", leaveStep)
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
