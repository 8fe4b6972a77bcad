// The parts of the extension.
#pragma once

#include <pybind11/pybind11.h>

namespace lazuli::bindings {

/// `Graph` and `UpstreamFunction`, which run text on tensors.
void bindRunners(pybind11::module_& module);
/// `Ir` and `Signature`, for exporting, saving and loading.
void bindModules(pybind11::module_& module);
/// `Backend`, and the functions that make and select one.
void bindBackends(pybind11::module_& module);
/// `Recorder`, `Recording` and `Replay`, for `lazuli.capture`.
void bindCapture(pybind11::module_& module);
/// `share_cpu_autocast`.
void bindAutocast(pybind11::module_& module);

}  // namespace lazuli::bindings
