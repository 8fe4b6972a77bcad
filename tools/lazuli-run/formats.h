// Tensors as the bytes of files. Each function throws for what is not in its format.
#pragma once

#include "tensor.h"

namespace lazuli::run {

bool isNpy(std::string_view file);
Tensor decodeNpy(std::string_view file);
std::string encodeNpy(const Tensor& tensor);

std::vector<Tensor> decodeSafetensors(std::string_view file);
std::string encodeSafetensors(std::vector<Tensor> tensors);

}  // namespace lazuli::run
