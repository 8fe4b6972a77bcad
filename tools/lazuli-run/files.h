#pragma once

#include <filesystem>

#include "tensor.h"

namespace lazuli::run {

/// Its bytes say which format it has.
std::vector<Tensor> readTensors(const std::filesystem::path& path);

enum class Format : uint8_t { Npy, Safetensors };

/// Throws unless `output` can be written, and is none of the `sources` under any name.
Format checkOutput(const std::filesystem::path& output, std::span<const std::string> sources);

/// At once, through links, and with the old file's mode.
void replaceFile(const std::filesystem::path& path, std::string_view content);

}  // namespace lazuli::run
